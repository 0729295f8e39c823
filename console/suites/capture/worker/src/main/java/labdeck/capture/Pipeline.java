package labdeck.capture;

import java.sql.SQLException;
import java.util.List;
import org.apache.kafka.connect.source.SourceRecord;

/** What stands behind the engine: all that differs between SDK mode and Shared mode. */
interface Pipeline extends AutoCloseable {
    /** Hands a whole batch to the engine's own committer. */
    interface Acknowledgement {
        void send() throws InterruptedException;
    }

    /** Runs before the quiet window opens, and may refuse. */
    default void prepare() throws Exception {}

    /** Runs on the engine's thread, for each batch that has records. */
    void receive(List<SourceRecord> batch, Acknowledgement acknowledgement) throws SQLException, InterruptedException;

    /** Runs four times a second during the quiet window. */
    void observe(Metrics metrics, List<StoredOffset> offsets) throws SQLException;

    default void afterQuietWindow() throws Exception {}

    default void closed(boolean endedHere) throws SQLException {}

    @Override
    default void close() throws SQLException {}
}
