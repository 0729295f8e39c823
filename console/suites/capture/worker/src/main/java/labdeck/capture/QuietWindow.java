package labdeck.capture;

import java.sql.SQLException;
import java.sql.SQLSyntaxErrorException;
import java.time.Duration;
import java.util.List;
import java.util.Map;

/**
 * A stretch of time in which the worker only reads the source. It opens before the engine starts,
 * and its seconds count from the moment the binlog is connected, so a slow start takes none of them.
 */
final class QuietWindow {
    private static final Duration START_LIMIT = Duration.ofSeconds(120);
    private static final long PAUSE_MILLIS = 250;

    private final Settings settings;
    private final Events events;
    private final Database source;
    private final Database state;
    private final long handshakesBefore;
    private List<Map<String, String>> offsets;
    private Metrics metrics;

    private QuietWindow(Settings settings, Events events, Database source, Database state) throws SQLException {
        this.settings = settings;
        this.events = events;
        this.source = source;
        this.state = state;
        handshakesBefore = tlsHandshakes();
    }

    static QuietWindow open(Settings settings, Events events, Database source, Database state) throws SQLException {
        events.emit("QUIET_SOURCE_START", "status", binlogStatus(source), "rows", Fixture.rows(source));
        return new QuietWindow(settings, events, source, state);
    }

    void watch(Engine engine, Pipeline pipeline) throws Exception {
        Deadline end = Deadline.in(START_LIMIT);
        boolean connected = false;
        while (!end.hasPassed() && !engine.hasCompleted()) {
            Thread.sleep(PAUSE_MILLIS);
            sample(pipeline);
            if (!connected && metrics.says("Connected")) {
                connected = true;
                end = Deadline.in(settings.quiet());
                events.emit("BINLOG_CONNECTED", "tlsHandshakes", tlsHandshakes() - handshakesBefore);
            }
        }
        sample(pipeline);
        events.emit("QUIET_END",
                "verifiedNonInitialD", offsets.stream().anyMatch(row -> StoredOffset.of(row).position().isComplete()),
                "D", offsets,
                "metrics", metrics.beans(),
                "completionOutcome", engine.outcome(),
                "captureFailure", engine.captureFailure(),
                "sourceStatus", binlogStatus(source),
                "sourceRows", Fixture.rows(source));
    }

    /** D is read on another connection than the one that writes it, so only a commit shows. */
    private void sample(Pipeline pipeline) throws Exception {
        Metrics metricsNow = Metrics.read();
        List<Map<String, String>> offsetsNow = OffsetTable.rows(state);
        if (!metricsNow.equals(metrics) || !offsetsNow.equals(offsets)) {
            events.emit("QUIET_OBSERVATION", "D", offsetsNow, "metrics", metricsNow.beans());
        }
        metrics = metricsNow;
        offsets = offsetsNow;
        pipeline.observe(metrics, offsets.stream().map(StoredOffset::of).toList());
    }

    private static List<Map<String, String>> binlogStatus(Database source) throws SQLException {
        try {
            return source.rows("SHOW BINARY LOG STATUS");
        } catch (SQLSyntaxErrorException olderServer) {
            return source.rows("SHOW MASTER STATUS"); // Its name before MySQL 8.2.
        }
    }

    /** The server's own count: the one sign, without performance_schema, that TLS was used. */
    private long tlsHandshakes() throws SQLException {
        return Long.parseLong(source.rows("SHOW GLOBAL STATUS LIKE 'Ssl_finished_accepts'").get(0).get("Value"));
    }
}
