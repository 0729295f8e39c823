package labdeck.capture;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.sql.SQLException;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.apache.kafka.connect.errors.ConnectException;
import org.apache.kafka.connect.runtime.WorkerConfig;
import org.apache.kafka.connect.storage.OffsetBackingStore;
import org.apache.kafka.connect.util.Callback;

/** D: the engine's offsets, on the state server. Only the engine's own committer writes them. */
public final class OffsetTable implements OffsetBackingStore {
    static final String SCHEMA_SETTING = "offset.storage.schema";
    static final String CREATE =
            "CREATE TABLE offsets (offset_key VARCHAR(255) PRIMARY KEY, offset_val TEXT NOT NULL)";

    private String schema;
    private Database state;

    static List<Map<String, String>> rows(Database state) throws SQLException {
        return state.rows("SELECT offset_key, offset_val FROM offsets ORDER BY offset_key");
    }

    @Override
    public void configure(WorkerConfig config) {
        schema = config.originalsStrings().get(SCHEMA_SETTING);
    }

    @Override
    public void start() {
        try {
            state = Database.connect(Server.STATE).use(schema);
        } catch (SQLException error) {
            throw new ConnectException(error);
        }
    }

    @Override
    public void stop() {
        try {
            if (state != null) {
                state.close();
            }
        } catch (SQLException error) {
            throw new ConnectException(error);
        }
    }

    @Override
    public Future<Map<ByteBuffer, ByteBuffer>> get(Collection<ByteBuffer> keys) {
        Map<ByteBuffer, ByteBuffer> found = new HashMap<>();
        try {
            for (ByteBuffer key : keys) {
                String value = state.value("SELECT offset_val FROM offsets WHERE offset_key = ?", text(key));
                found.put(key, value == null ? null : ByteBuffer.wrap(value.getBytes(UTF_8)));
            }
        } catch (SQLException error) {
            return CompletableFuture.failedFuture(error);
        }
        return CompletableFuture.completedFuture(found);
    }

    @Override
    public Future<Void> set(Map<ByteBuffer, ByteBuffer> offsets, Callback<Void> callback) {
        try {
            // The engine only logs a failed flush and goes on, so no offset would ever be stored again.
            if (state.isClosed()) {
                state = Database.connect(Server.STATE).use(schema);
            }
            for (Map.Entry<ByteBuffer, ByteBuffer> entry : offsets.entrySet()) {
                state.execute("REPLACE INTO offsets VALUES (?, ?)", text(entry.getKey()), text(entry.getValue()));
            }
        } catch (SQLException error) {
            callback.onCompletion(error, null);
            return CompletableFuture.failedFuture(error);
        }
        callback.onCompletion(null, null);
        return CompletableFuture.completedFuture(null);
    }

    @Override
    public Set<Map<String, Object>> connectorPartitions(String connector) {
        throw new UnsupportedOperationException("only Kafka Connect's REST service lists partitions");
    }

    private static String text(ByteBuffer bytes) {
        return UTF_8.decode(bytes.duplicate()).toString();
    }
}
