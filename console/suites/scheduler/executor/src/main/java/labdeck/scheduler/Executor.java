package labdeck.scheduler;

import com.xxl.job.core.executor.impl.XxlJobSimpleExecutor;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;

/** An xxl-job executor. Its settings come from the environment, which keeps the token out of argv. */
public final class Executor {
    private Executor() {}

    public static void main(String[] arguments) throws InterruptedException {
        LoopbackOnly.install();
        Markers markers = new Markers(Path.of(setting("MARKERS")), setting("NAME"));
        XxlJobSimpleExecutor executor = new XxlJobSimpleExecutor();
        executor.setAdminAddresses(setting("ADMINS"));
        executor.setAppname(setting("GROUP"));
        executor.setAccessToken(setting("TOKEN"));
        executor.setIp("127.0.0.1");
        executor.setPort(Integer.parseInt(setting("PORT")));
        executor.setTimeout(Integer.parseInt(setting("TIMEOUT")));
        executor.setLogPath(setting("LOGS"));
        executor.setGlueEnabled(false);
        executor.setXxlJobBeanList(List.of(new Handlers(markers, Path.of(setting("GATES")))));
        executor.start();
        // XxlJobSimpleExecutor has no hook of its own: without this, SIGTERM is a crash.
        Runtime.getRuntime().addShutdownHook(new Thread(executor::destroy));
        Thread.currentThread().join();
    }

    private static String setting(String name) {
        String variable = "EXECUTOR_" + name;
        return Objects.requireNonNull(System.getenv(variable), variable + " is not set");
    }
}
