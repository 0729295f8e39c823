package labdeck.capture;

import java.sql.SQLException;
import java.time.Duration;

/** 1,000 inserts, updates and deletes on the source: some as the worker starts, the rest as it streams. */
final class Load {
    private static final int TRANSACTIONS = 100;
    private static final int BEFORE_STREAMING = 20;
    private static final long PAUSE_MILLIS = 20;
    private static final Duration PATIENCE = Duration.ofSeconds(120);

    private Load() {}

    /** It outlasts a restart of the source. The source is the truth, so a repeat does no harm. */
    static void run(String schema) throws Exception {
        Deadline deadline = Deadline.in(PATIENCE);
        int done = 0;
        while (done < TRANSACTIONS) {
            try (Database source = Database.connect(Server.SOURCE).use(schema)) {
                for (; done < TRANSACTIONS; done++) {
                    if (done == BEFORE_STREAMING) {
                        deadline.await(() -> source.rows("SHOW PROCESSLIST").stream()
                                .anyMatch(session -> session.get("Command").startsWith("Binlog Dump")));
                    }
                    long first = 100 + 4L * done;
                    source.transaction(() -> write(source, first));
                    Thread.sleep(PAUSE_MILLIS);
                }
            } catch (SQLException error) {
                if (deadline.hasPassed()) {
                    throw error;
                }
                Thread.sleep(10 * PAUSE_MILLIS);
            }
        }
    }

    /** Ten changes. Four of them are to the same old rows each time, so their order matters. */
    private static void write(Database source, long first) throws SQLException {
        for (long id = first; id < first + 4; id++) {
            source.execute("REPLACE INTO a VALUES (?, ?, ? / 7, 1, NULL, NOW(6))", id, "row " + id, id);
        }
        source.execute("DELETE FROM a WHERE id IN (?, ?)", first + 1, first + 3);
        source.execute("UPDATE a SET revision = revision + 1, note = ? WHERE id <= 4", "第 " + first);
    }
}
