package labdeck.capture;

import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.DebeziumEngine.RecordCommitter;
import io.debezium.engine.RecordChangeEvent;
import io.debezium.engine.format.ChangeEventFormat;
import java.io.IOException;
import java.sql.SQLException;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.connect.source.SourceRecord;

/** Debezium's embedded engine, with each of its callbacks written down. */
final class Engine {
    private final Events events;
    private final Pipeline pipeline;
    private final DebeziumEngine<RecordChangeEvent<SourceRecord>> debezium;
    private volatile String outcome = "pending";
    private volatile String captureFailure;

    Engine(Settings settings, Events events, Pipeline pipeline) {
        this.events = events;
        this.pipeline = pipeline;
        Properties config = EngineConfig.of(settings);
        events.emit("EFFECTIVE_CONFIG",
                "heartbeatMillis", config.get("heartbeat.interval.ms"),
                "keepaliveMillis", config.get("connect.keep.alive.interval.ms"),
                "snapshotMode", config.get("snapshot.mode"),
                "batchSize", config.get("max.batch.size"),
                "tls", config.get("database.ssl.mode"));
        debezium = DebeziumEngine.create(ChangeEventFormat.of(Connect.class))
                .using(config)
                .using(new Lifecycle(events, settings.holdClose()))
                .using(this::completed)
                .notifying(this::receive)
                .build();
    }

    void start() {
        new Thread(debezium, "capture-engine").start();
    }

    void close() throws IOException {
        debezium.close();
    }

    /** {@code pending}, {@code success} or {@code failed}. */
    String outcome() {
        return outcome;
    }

    boolean hasCompleted() {
        return !outcome.equals("pending");
    }

    /** Why a batch was not handled, or null. */
    String captureFailure() {
        return captureFailure;
    }

    private void completed(boolean success, String message, Throwable error) {
        events.emit("ENGINE_COMPLETION",
                "success", success, "errorKind", error == null ? null : error.getClass().getName());
        outcome = success && error == null ? "success" : "failed";
    }

    private void receive(
            List<RecordChangeEvent<SourceRecord>> batch, RecordCommitter<RecordChangeEvent<SourceRecord>> committer)
            throws InterruptedException {
        if (batch.isEmpty()) {
            return;
        }
        List<SourceRecord> records = batch.stream().map(RecordChangeEvent::record).toList();
        records.forEach(this::note);
        try {
            pipeline.receive(records, () -> {
                for (RecordChangeEvent<SourceRecord> event : batch) {
                    committer.markProcessed(event);
                }
                committer.markBatchFinished();
            });
        } catch (SQLException | RuntimeException error) {
            captureFailure = error.toString();
            events.emit("ORIGINAL_CALLBACK_FAILED", "errorKind", error.getClass().getName());
            throw new IllegalStateException("a batch was not handled", error);
        }
        events.emit("ORIGINAL_CALLBACK_RETURNED");
    }

    private void note(SourceRecord record) {
        Position position = Position.of(record);
        events.emit("ORIGINAL_RECORD",
                "schema", record.valueSchema().name(),
                "partition", position.partition(),
                "offset", position.cursor(),
                "value", String.valueOf(record.value()));
    }
}
