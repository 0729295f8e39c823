package labdeck.capture;

import java.lang.management.ManagementFactory;
import java.sql.SQLException;

/** One JVM, one case: {@code MODE SCHEMA CAPTURE HEARTBEAT_MS FOLDER}. */
public final class Worker {
    private static final int FAILED = 1;
    private static final int BAD_INPUT = 2;
    private static final int REFUSED = 4;

    private Worker() {}

    public static void main(String[] arguments) throws Exception {
        Settings settings;
        try {
            settings = Settings.of(arguments);
        } catch (IllegalArgumentException error) {
            System.err.println(error.getMessage());
            System.exit(BAD_INPUT);
            return;
        }
        if (settings.mode() == Settings.Mode.LOAD) {
            Load.run(settings.schema());
            return;
        }
        // An engine that never closed still has threads, which must not keep the JVM alive.
        System.exit(exitCodeOf(settings, new Events(settings.folder())));
    }

    private static int exitCodeOf(Settings settings, Events events) {
        try (Database source = Database.connect(Server.SOURCE);
                Database state = Database.connect(Server.STATE)) {
            events.emit("INSTANCE_IDENTITY", "sourceUuid", source.uuid(), "stateUuid", state.uuid());
            if (settings.mode() == Settings.Mode.INIT) {
                Fixture.create(settings.schema(), source, state);
                events.emit("INITIALIZED", "fixture", Fixture.DESCRIPTION);
            } else if (settings.mode() == Settings.Mode.GAP) {
                return Service.pausedAtGap(source, state.use(settings.schema())) ? 0 : FAILED;
            } else if (settings.mode() == Settings.Mode.SERVE) {
                Service.run(settings, events, source.use(settings.schema()), state.use(settings.schema()));
            } else {
                observe(settings, events, source.use(settings.schema()), state.use(settings.schema()));
            }
            return 0;
        } catch (Refusal refusal) {
            System.err.println("Refused: " + refusal.getMessage());
            events.emit("WORKER_REFUSED", "reason", refusal.getMessage());
            return REFUSED;
        } catch (Exception | LinkageError error) {
            error.printStackTrace();
            events.emit("WORKER_FAILED", "reason", error.toString());
            return FAILED;
        }
    }

    private static void observe(Settings settings, Events events, Database source, Database state)
            throws Exception {
        announce(settings, events, source, state);
        try (Pipeline pipeline = settings.mode() == Settings.Mode.SDK
                ? new SdkPipeline(events)
                : new SharedPipeline(settings, events, source)) {
            pipeline.prepare();
            Engine engine = new Engine(settings, events, pipeline);
            QuietWindow window = QuietWindow.open(settings, events, source, state);
            BoundedClose closing = new BoundedClose(events, engine);
            engine.start();
            try {
                window.watch(engine, pipeline);
                pipeline.afterQuietWindow();
            } finally {
                pipeline.closed(closing.close());
            }
        }
    }

    private static void announce(Settings settings, Events events, Database source, Database state)
            throws SQLException {
        events.emit("BEFORE_START",
                "pid", ProcessHandle.current().pid(),
                "jvmStartedMillis", ManagementFactory.getRuntimeMXBean().getStartTime(),
                "captureId", settings.capture(),
                "schema", settings.schema(),
                "sourceUuid", source.uuid(),
                "stateUuid", state.uuid(),
                "D", OffsetTable.rows(state));
        events.emit("APPLICATION_SOURCE_OPEN",
                "identity", source.rows("SELECT @@server_uuid AS uuid, CONNECTION_ID() AS connection_id"));
        boolean sdk = settings.mode() == Settings.Mode.SDK;
        events.emit("PROBE_SCOPE", "sdkOnly", sdk, "LAndJournalSinkProof", settings.witness() && !sdk);
    }
}
