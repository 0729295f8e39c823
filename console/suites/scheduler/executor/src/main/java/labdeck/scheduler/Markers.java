package labdeck.scheduler;

import com.xxl.job.core.context.XxlJobHelper;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Locale;

/** What the handlers really did, one JSON line an event, written without the admin's help. */
final class Markers {
    private static final String LINE = "{\"version\":1,\"executor\":\"%s\",\"job_id\":%d,\"log_id\":%d,"
            + "\"shard\":\"%d/%d\",\"event\":\"%s\",\"at_ms\":%d}\n";

    private final Path file;
    private final String executor;

    Markers(Path file, String executor) {
        this.file = file;
        this.executor = executor;
    }

    synchronized void write(String event) throws IOException {
        String line = String.format(Locale.ROOT, LINE, executor, XxlJobHelper.getJobId(),
                XxlJobHelper.getLogId(), XxlJobHelper.getShardIndex(), XxlJobHelper.getShardTotal(),
                event, System.currentTimeMillis());
        Files.writeString(file, line, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    }
}
