package labdeck.capture;

import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Closes the engine within a time limit, and says what is known to have ended in this JVM. */
final class BoundedClose {
    private static final Duration LIMIT = Duration.ofSeconds(10);

    private final Events events;
    private final Engine engine;
    private final Set<Thread> threadsBefore = Thread.getAllStackTraces().keySet();

    /** Make it before the engine starts: any later thread counts as the engine's. */
    BoundedClose(Events events, Engine engine) {
        this.events = events;
        this.engine = engine;
    }

    /** Whether the engine ended here. That says nothing of the server. */
    boolean close() throws Exception {
        Deadline deadline = Deadline.in(LIMIT);
        boolean returned = closeReturns();
        boolean ended = deadline.await(() -> engine.hasCompleted() && engineThreads().isEmpty());
        events.emit("LOCAL_END",
                "completionCompleted", engine.hasCompleted(),
                "completionOutcome", engine.outcome(),
                "threads", engineThreads(),
                "metrics", Metrics.read().beans());
        return returned && ended;
    }

    private boolean closeReturns() throws InterruptedException {
        FutureTask<Void> closing = new FutureTask<>(() -> {
            engine.close();
            return null;
        });
        events.emit("CLOSE_BEGIN");
        new Thread(closing, "capture-close").start();
        try {
            closing.get(LIMIT.toMillis(), TimeUnit.MILLISECONDS);
            events.emit("CLOSE_RETURNED");
            return true;
        } catch (ExecutionException error) {
            events.emit("CLOSE_FAILED", "error", error.getCause().toString());
        } catch (TimeoutException error) {
            events.emit("CLOSE_WAIT_UNKNOWN", "error", "close() did not return in " + LIMIT.toSeconds() + " s");
        }
        return false;
    }

    private List<String> engineThreads() {
        return Thread.getAllStackTraces().keySet().stream()
                .filter(thread -> !threadsBefore.contains(thread))
                .map(Thread::getName)
                .sorted()
                .toList();
    }
}
