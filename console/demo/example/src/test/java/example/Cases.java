package example;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;

/** Usage: Cases CASE EVIDENCE_FOLDER SECONDS. Exits 0 only if every check holds. */
public final class Cases {
    private static final int ACCOUNTS = 8;
    private static final int TELLERS = 3;
    private static final long OPENING_BALANCE = 1_000;
    /** The console shows who holds it, because the lab's config lists it in named_locks. */
    private static final String OWNER_LOCK = "bank.owner";

    private final Path evidence;
    private final int seconds;
    private final List<String> checks = new ArrayList<>(List.of("check,expected,actual"));
    private boolean passed = true;

    private Cases(Path evidence, int seconds) {
        this.evidence = evidence;
        this.seconds = seconds;
    }

    public static void main(String[] arguments) throws Exception {
        var cases = new Cases(Path.of(arguments[1]), Integer.parseInt(arguments[2]));
        cases.run(arguments[0]);
        System.exit(cases.passed ? 0 : 1);
    }

    private void run(String name) throws Exception {
        try (var owner = Slot.state(); var source = Slot.source()) {
            check("owner lock taken", 1, number(owner, "SELECT GET_LOCK(?, 30)", OWNER_LOCK));
            var bank = new Bank(source);
            bank.open(ACCOUNTS, OPENING_BALANCE);
            switch (name) {
                case "transfers" -> transfers(bank);
                case "lost-client" -> lostClient();
                case "handover" -> handover(owner);
                case "interest" -> interest(bank);
                default -> throw new IllegalArgumentException("no case named " + name);
            }
            audit(bank);
        } finally {
            Files.write(evidence.resolve("checks.csv"), checks);
        }
    }

    /** Tellers share a few accounts. Each account must end as their own tallies say. */
    private void transfers(Bank bank) throws Exception {
        var tellers = new ArrayList<Callable<long[]>>();
        for (int teller = 0; teller < TELLERS; teller++) {
            int seed = teller;
            tellers.add(() -> tell(seed));
        }
        var threads = Executors.newFixedThreadPool(TELLERS);
        var tallies = threads.invokeAll(tellers);
        threads.shutdown();
        for (var account : bank.balances().entrySet()) {
            long expected = OPENING_BALANCE;
            for (var tally : tallies) {
                expected += tally.get()[account.getKey()];
            }
            check("account " + account.getKey(), expected, account.getValue());
        }
    }

    private long[] tell(int seed) throws SQLException {
        var random = new Random(seed);
        var tally = new long[ACCOUNTS];
        long end = System.nanoTime() + seconds * 1_000_000_000L;
        try (var connection = Slot.source()) {
            connection.setAutoCommit(false);
            var bank = new Bank(connection);
            do {
                int from = random.nextInt(ACCOUNTS);
                int to = (from + 1 + random.nextInt(ACCOUNTS - 1)) % ACCOUNTS;
                long amount = 1 + random.nextInt(50);
                bank.note(amount);
                // Keeps the transaction open for long enough to be seen in the console.
                number(connection, "SELECT SLEEP(?)", 0.3 + 0.1 * seed);
                bank.transfer(from, to, amount);
                connection.commit();
                tally[from] -= amount;
                tally[to] += amount;
                System.out.printf("teller %d moved %d from %d to %d%n", seed, amount, from, to);
            } while (System.nanoTime() < end);
        }
        return tally;
    }

    /** A client vanishes after half a transfer. The audit must find no money missing. */
    private void lostClient() throws SQLException {
        var connection = Slot.source();
        connection.setAutoCommit(false);
        new Bank(connection).add(0, -500);
        System.out.println("took 500 from account 0; vanishing before it is paid in");
        number(connection, "SELECT SLEEP(?)", seconds);
        connection.abort(Runnable::run);
    }

    /** A standby gets the owner lock only once the owner lets go. */
    private void handover(Connection owner) throws Exception {
        try (var standby = Slot.state()) {
            check("standby kept out", 0, number(standby, "SELECT GET_LOCK(?, 0)", OWNER_LOCK));
            var waiting = new FutureTask<>(() -> number(standby, "SELECT GET_LOCK(?, 250)", OWNER_LOCK));
            new Thread(waiting).start();
            number(owner, "SELECT SLEEP(?)", seconds);
            check("owner let go", 1, number(owner, "SELECT RELEASE_LOCK(?)", OWNER_LOCK));
            check("standby took over", 1, waiting.get());
        }
    }

    /** Sick on purpose: it never commits the interest, so its own fee waits for that for ever. */
    private void interest(Bank bank) throws SQLException {
        try (var nightly = Slot.source()) {
            nightly.setAutoCommit(false);
            new Bank(nightly).add(3, 10);
            System.out.println("paid interest into account 3; taking the fee");
            bank.add(3, -10);
        }
    }

    private void audit(Bank bank) throws SQLException, IOException {
        var lines = new ArrayList<>(List.of("account,balance"));
        long total = 0;
        for (var account : bank.balances().entrySet()) {
            lines.add(account.getKey() + "," + account.getValue());
            total += account.getValue();
        }
        Files.write(evidence.resolve("balances.csv"), lines);
        check("total", ACCOUNTS * OPENING_BALANCE, total);
    }

    private void check(String what, long expected, long actual) {
        passed &= expected == actual;
        checks.add(what + "," + expected + "," + actual);
        System.out.printf("%s %s: %d%n", expected == actual ? "ok" : "FAILED", what, actual);
    }

    private static long number(Connection connection, String query, Object value) throws SQLException {
        try (var statement = connection.prepareStatement(query)) {
            statement.setObject(1, value);
            try (var rows = statement.executeQuery()) {
                rows.next();
                return rows.getLong(1);
            }
        }
    }
}
