package labdeck.scheduler;

import com.xxl.job.core.context.XxlJobHelper;
import com.xxl.job.core.handler.annotation.XxlJob;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The four jobs that the scenarios are made of. Each ends by itself. */
final class Handlers {
    private static final Duration LONGEST_RUN = Duration.ofMinutes(10);
    private static final int CRASH_STATUS = 70;

    private final Markers markers;
    private final Path gates;
    private final Map<Long, Integer> attemptsOfJob = new ConcurrentHashMap<>();

    Handlers(Markers markers, Path gates) {
        this.markers = markers;
        this.gates = gates;
    }

    @XxlJob("record")
    void record() throws IOException {
        markers.write("started");
        markers.write("succeeded");
    }

    /** Fails as many times as its parameter says. */
    @XxlJob("failThenSucceed")
    void failThenSucceed() throws IOException {
        markers.write("started");
        int attempt = attemptsOfJob.merge(XxlJobHelper.getJobId(), 1, Integer::sum);
        if (attempt <= Integer.parseInt(XxlJobHelper.getJobParam())) {
            fail("attempt " + attempt + " fails on purpose");
        } else {
            markers.write("succeeded");
        }
    }

    @XxlJob("runLong")
    void runLong() throws IOException, InterruptedException {
        markers.write("started");
        if (awaitRelease()) {
            markers.write("succeeded");
        }
    }

    /** Halts the JVM once released, so that no shutdown hook tells the admin. */
    @XxlJob("crash")
    void crash() throws IOException, InterruptedException {
        markers.write("started");
        if (awaitRelease()) {
            markers.write("crashed");
            Runtime.getRuntime().halt(CRASH_STATUS);
        }
    }

    /** A scenario ends a long job with a file named after the job, so that no timing is assumed. */
    private boolean awaitRelease() throws IOException, InterruptedException {
        Path gate = gates.resolve(Long.toString(XxlJobHelper.getJobId()));
        long began = System.nanoTime();
        try {
            while (!Files.exists(gate)) {
                if (System.nanoTime() - began > LONGEST_RUN.toNanos()) {
                    fail("never released");
                    return false;
                }
                Thread.sleep(100);
            }
        } catch (InterruptedException interruption) {
            markers.write("interrupted");
            throw interruption;
        }
        return true;
    }

    private void fail(String reason) throws IOException {
        markers.write("failed");
        XxlJobHelper.handleFail(reason);
    }
}
