package labdeck.capture;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** One connection to a server whose UUID was checked. It never reconnects. */
final class Database implements AutoCloseable {
    private static final String OPTIONS =
            "?sslMode=DISABLED&allowPublicKeyRetrieval=true&connectTimeout=30000&socketTimeout=60000";

    interface Work {
        void run() throws SQLException;
    }

    private final Connection connection;

    private Database(Connection connection) {
        this.connection = connection;
    }

    static Database connect(Server server) throws SQLException {
        String url = "jdbc:mysql://" + server.host() + ":" + server.port() + "/" + OPTIONS;
        Database database = new Database(DriverManager.getConnection(url, server.user(), server.password()));
        String uuid = database.uuid();
        if (!uuid.equals(server.expectedUuid())) {
            database.close();
            throw new Refusal("the server on port %s has the UUID %s, not %s"
                    .formatted(server.port(), uuid, server.expectedUuid()));
        }
        return database;
    }

    Database use(String schema) throws SQLException {
        connection.setCatalog(schema);
        return this;
    }

    boolean isClosed() throws SQLException {
        return connection.isClosed();
    }

    String uuid() throws SQLException {
        return value("SELECT @@server_uuid");
    }

    synchronized void execute(String sql, Object... values) throws SQLException {
        try (PreparedStatement statement = prepare(sql, values)) {
            statement.execute();
        }
    }

    /** Each row as its columns' text, which is how evidence holds them. */
    synchronized List<Map<String, String>> rows(String sql, Object... values) throws SQLException {
        try (PreparedStatement statement = prepare(sql, values);
                ResultSet result = statement.executeQuery()) {
            ResultSetMetaData columns = result.getMetaData();
            List<Map<String, String>> rows = new ArrayList<>();
            while (result.next()) {
                Map<String, String> row = new LinkedHashMap<>();
                for (int i = 1; i <= columns.getColumnCount(); i++) {
                    row.put(columns.getColumnLabel(i), result.getString(i));
                }
                rows.add(row);
            }
            return rows;
        }
    }

    /** The first column of the first row; null if there is no row. */
    String value(String sql, Object... values) throws SQLException {
        List<Map<String, String>> rows = rows(sql, values);
        return rows.isEmpty() ? null : rows.get(0).values().iterator().next();
    }

    synchronized void transaction(Work work) throws SQLException {
        execute("START TRANSACTION");
        try {
            work.run();
        } catch (SQLException | RuntimeException error) {
            if (!connection.isClosed()) {
                execute("ROLLBACK");
            }
            throw error;
        }
        execute("COMMIT");
    }

    private PreparedStatement prepare(String sql, Object... values) throws SQLException {
        PreparedStatement statement = connection.prepareStatement(sql);
        for (int i = 0; i < values.length; i++) {
            statement.setObject(i + 1, values[i]);
        }
        return statement;
    }

    @Override
    public void close() throws SQLException {
        connection.close();
    }
}
