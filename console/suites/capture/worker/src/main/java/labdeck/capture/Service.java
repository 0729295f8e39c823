package labdeck.capture;

import java.sql.SQLException;

/** Shared mode on a source that is in use: it copies until it fails, and is then started again. */
final class Service {
    private static final long PAUSE_MILLIS = 100;

    private Service() {}

    static void run(Settings settings, Events events, Database source, Database state) throws Exception {
        try (Pipeline pipeline = new SharedPipeline(settings, events, source)) {
            pipeline.prepare();
            Engine engine = new Engine(settings, events, pipeline);
            engine.start();
            while (!engine.hasCompleted()) {
                Thread.sleep(PAUSE_MILLIS);
                pipeline.observe(Metrics.read(), OffsetTable.rows(state).stream().map(StoredOffset::of).toList());
            }
            throw new IllegalStateException("the engine ended: " + engine.outcome());
        }
    }

    /** Whether the offset still shows the gap, and the sink has nothing from beyond it. */
    static boolean pausedAtGap(Database source, Database state) throws SQLException {
        return hasGap(source, state) && state.value("SELECT id FROM a WHERE label = 'in the gap'") == null;
    }

    /** Whether the source has purged the binlog that the stored offset is in. */
    static boolean hasGap(Database source, Database state) throws SQLException {
        var binlogs = source.rows("SHOW BINARY LOGS").stream().map(row -> row.get("Log_name")).toList();
        return OffsetTable.rows(state).stream()
                .map(row -> StoredOffset.of(row).position())
                .anyMatch(at -> at.isComplete() && !binlogs.contains(at.offset().get("file").asText()));
    }
}
