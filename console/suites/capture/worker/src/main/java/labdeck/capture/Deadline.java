package labdeck.capture;

import java.time.Duration;

record Deadline(long nanoTime) {
    private static final long PAUSE_MILLIS = 50;

    interface Condition {
        boolean holds() throws Exception;
    }

    static Deadline in(Duration wait) {
        return new Deadline(System.nanoTime() + wait.toNanos());
    }

    boolean hasPassed() {
        return System.nanoTime() - nanoTime >= 0;
    }

    /** Whether the condition came to hold in time. */
    boolean await(Condition condition) throws Exception {
        while (!condition.holds()) {
            if (hasPassed()) {
                return false;
            }
            Thread.sleep(PAUSE_MILLIS);
        }
        return true;
    }
}
