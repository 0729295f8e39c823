package labdeck.capture;

import io.debezium.document.DocumentReader;
import io.debezium.document.DocumentWriter;
import io.debezium.relational.history.AbstractSchemaHistory;
import io.debezium.relational.history.HistoryRecord;
import io.debezium.relational.history.SchemaHistoryException;
import java.io.IOException;
import java.sql.SQLException;
import java.util.Map;
import java.util.function.Consumer;

/** The engine's schema history, on the state server, where a replacement worker finds it. */
public final class SchemaHistoryTable extends AbstractSchemaHistory {
    static final String SCHEMA_SETTING = CONFIGURATION_FIELD_PREFIX_STRING + "schema";
    static final String CREATE =
            "CREATE TABLE schema_history (seq BIGINT AUTO_INCREMENT PRIMARY KEY, record LONGTEXT NOT NULL)";

    private Database state;

    /** Debezium asks whether the history exists before it starts it. */
    private synchronized Database state() throws SQLException {
        if (state == null) {
            state = Database.connect(Server.STATE).use(config.getString(SCHEMA_SETTING));
        }
        return state;
    }

    @Override
    protected void storeRecord(HistoryRecord record) {
        try {
            String text = DocumentWriter.defaultWriter().write(record.document());
            state().execute("INSERT INTO schema_history (record) VALUES (?)", text);
        } catch (SQLException | IOException error) {
            throw new SchemaHistoryException(error);
        }
    }

    @Override
    protected void recoverRecords(Consumer<HistoryRecord> recovery) {
        try {
            for (Map<String, String> row : state().rows("SELECT record FROM schema_history ORDER BY seq")) {
                recovery.accept(new HistoryRecord(DocumentReader.defaultReader().read(row.get("record"))));
            }
        } catch (SQLException | IOException error) {
            throw new SchemaHistoryException(error);
        }
    }

    @Override
    public boolean exists() {
        try {
            return state().value("SELECT seq FROM schema_history LIMIT 1") != null;
        } catch (SQLException error) {
            throw new SchemaHistoryException(error);
        }
    }

    /** The init case made the table. */
    @Override
    public boolean storageExists() {
        return true;
    }

    @Override
    public synchronized void stop() {
        super.stop();
        try {
            if (state != null) {
                state.close();
                state = null;
            }
        } catch (SQLException error) {
            throw new SchemaHistoryException(error);
        }
    }
}
