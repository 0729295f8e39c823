package labdeck.capture;

import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * The stored fact "server unknown": nobody has seen the source let go of the last attempt. It is
 * written before the engine connects, so a killed worker leaves it too, and no close removes it.
 */
record ReleaseMark(Events events, Database state) {
    static final String CREATE =
            "CREATE TABLE server_unknown (attempt CHAR(36) PRIMARY KEY, ended_here BOOLEAN NOT NULL)";

    /** Long enough for a passing visitor, such as an observer that is logging in, to leave. */
    private static final Duration PATIENCE = Duration.ofSeconds(3);
    /** INNODB_TRX stays frozen, for every reader, while it is read more often than this. */
    private static final long TRANSACTION_CACHE_MILLIS = 200;
    private static final Set<String> SERVER_USERS = Set.of("event_scheduler", "system user");
    /** Each of labdeck's observers holds one of these named locks. */
    private static final String WHO_OBSERVES = IntStream.range(0, 32)
            .mapToObj(seat -> "IS_USED_LOCK('labdeck.observer." + seat + "')")
            .collect(Collectors.joining(", ", "SELECT CONNECTION_ID(), ", ""));
    private static final int ER_SPECIFIC_ACCESS_DENIED = 1227;

    void markServerUnknown(boolean endedHere) throws SQLException {
        state.execute("REPLACE INTO server_unknown VALUES (?, ?)", events.attempt(), endedHere);
    }

    /** Refuses while an earlier attempt's mark stands and the source is not seen idle. */
    void requireReleased(Database source) throws Exception {
        require(PATIENCE, () -> obstaclesOn(source));
    }

    /** A source in use is never idle, so this waits only for the dump, which lasts two heartbeats. */
    void requireNoDump(Database source, Duration keepalive) throws Exception {
        require(PATIENCE.plus(keepalive.multipliedBy(2)), () -> source.rows("SHOW PROCESSLIST").stream()
                .filter(session -> session.get("Command").startsWith("Binlog Dump"))
                .map(ReleaseMark::named)
                .toList());
    }

    private void require(Duration patience, Callable<List<String>> look) throws Exception {
        List<Map<String, String>> marks = state.rows("SELECT attempt, ended_here FROM server_unknown");
        if (marks.isEmpty()) {
            return;
        }
        List<String> obstacles = new ArrayList<>();
        boolean idle = Deadline.in(patience).await(() -> {
            obstacles.clear();
            obstacles.addAll(look.call());
            Thread.sleep(obstacles.isEmpty() ? 0 : TRANSACTION_CACHE_MILLIS);
            return obstacles.isEmpty();
        });
        if (!idle) {
            events.emit("REPLACEMENT_BLOCKED", "marks", marks, "obstacles", obstacles);
            throw new Refusal("server unknown since an earlier attempt: " + String.join(", ", obstacles));
        }
        state.execute("DELETE FROM server_unknown");
        events.emit("SERVER_SEEN_IDLE", "marks", marks);
    }

    private static List<String> obstaclesOn(Database source) throws SQLException {
        List<String> obstacles = new ArrayList<>();
        try {
            // Without PROCESS the session list is silently partial, but this table is refused.
            for (Map<String, String> open : source.rows("SELECT trx_id FROM information_schema.INNODB_TRX")) {
                obstacles.add("transaction " + open.get("trx_id"));
            }
        } catch (SQLException error) {
            if (error.getErrorCode() != ER_SPECIFIC_ACCESS_DENIED) {
                throw error;
            }
            return List.of("other sessions cannot be seen without the PROCESS privilege");
        }
        Collection<String> onlookers = source.rows(WHO_OBSERVES).get(0).values();
        for (Map<String, String> session : source.rows("SHOW PROCESSLIST")) {
            String id = session.get("Id");
            if (!onlookers.contains(id) && !SERVER_USERS.contains(session.get("User"))) {
                obstacles.add(named(session));
            }
        }
        return obstacles;
    }

    private static String named(Map<String, String> session) {
        return "session " + session.get("Id") + " (" + session.get("Command") + ")";
    }
}
