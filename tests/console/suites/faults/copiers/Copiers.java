import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.SQLRecoverableException;
import java.sql.SQLNonTransientConnectionException;
import java.util.List;
import java.util.TreeMap;

/** The copiers of copiers.py, through Connector/J with TLS, cursors and server-side prepared statements. */
public class Copiers {
    public static void main(String[] arguments) throws SQLException {
        for (String name : List.of(arguments).subList(1, arguments.length)) {
            copy(name, 12 / Integer.parseInt(arguments[0]));
        }
    }

    static Connection connect(String server) throws SQLException {
        String prefix = "LABDECK_" + server + "_";
        Connection connection = DriverManager.getConnection(
                "jdbc:mysql://127.0.0.1:" + System.getenv(prefix + "PORT") + "/?sslMode=REQUIRED"
                        + "&useServerPrepStmts=true&emulateUnsupportedPstmts=false&useCursorFetch=true&defaultFetchSize=5",
                System.getenv(prefix + "USER"), System.getenv(prefix + "PASSWORD"));
        connection.setAutoCommit(false);
        return connection;
    }

    static PreparedStatement run(Connection connection, String sql, Object... values) throws SQLException {
        PreparedStatement statement = connection.prepareStatement(sql);
        for (int i = 0; i < values.length; i++) {
            statement.setObject(i + 1, values[i]);
        }
        statement.execute();
        return statement;
    }

    static void copy(String name, int size) throws SQLException {
        Connection source = connect("SOURCE"), state = connect("STATE");
        ResultSet offset = run(state, "SELECT id FROM sink." + name + "_at FOR UPDATE").getResultSet();
        offset.next();
        for (int at = offset.getInt(1); ; ) {
            TreeMap<Integer, String> rows = new TreeMap<>();
            ResultSet found = run(source, "SELECT * FROM shop.orders WHERE id > ? ORDER BY id LIMIT ?", at, size).getResultSet();
            while (found.next()) {
                rows.put(found.getInt(1), found.getString(2));
            }
            if (rows.isEmpty()) {
                return;
            }
            at = rows.lastKey();
            List<String> transactions = switch (name) {
                case "offset_first" -> List.of("offset", "rows");
                case "offset_after" -> List.of("rows", "offset");
                default -> List.of("rows offset");
            };
            for (String parts : transactions) {
                try {
                    commit(state, name, parts, rows);
                } catch (SQLRecoverableException | SQLNonTransientConnectionException lost) {
                    if (!name.equals("blind_retry")) {
                        throw lost;
                    }
                    commit(state = connect("STATE"), name, parts, rows);
                }
            }
        }
    }

    static void commit(Connection state, String name, String parts, TreeMap<Integer, String> rows) throws SQLException {
        for (int id : parts.contains("rows") ? rows.keySet() : List.<Integer>of()) {
            run(state, "INSERT INTO sink." + name + " VALUES (?, ?)", id, rows.get(id));
        }
        if (parts.contains("offset")) {
            run(state, "UPDATE sink." + name + "_at SET id = ?", rows.lastKey());
        }
        state.commit();
    }
}
