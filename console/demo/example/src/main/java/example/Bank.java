package example;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.Map;
import java.util.TreeMap;

/** Accounts and a journal. The caller commits, so that it decides what a transaction spans. */
public final class Bank {
    private final Connection connection;

    public Bank(Connection connection) {
        this.connection = connection;
    }

    /** Starts afresh: a slot may still hold an earlier run's tables. */
    public void open(int accounts, long balance) throws SQLException {
        try (var statement = connection.createStatement()) {
            statement.execute("DROP TABLE IF EXISTS account, journal");
            statement.execute("CREATE TABLE journal (amount BIGINT NOT NULL)");
            statement.execute("CREATE TABLE account (id INT PRIMARY KEY, balance BIGINT NOT NULL)");
        }
        try (var insert = connection.prepareStatement("INSERT INTO account VALUES (?, ?)")) {
            for (int id = 0; id < accounts; id++) {
                insert.setInt(1, id);
                insert.setLong(2, balance);
                insert.executeUpdate();
            }
        }
    }

    public void note(long amount) throws SQLException {
        try (var insert = connection.prepareStatement("INSERT INTO journal VALUES (?)")) {
            insert.setLong(1, amount);
            insert.executeUpdate();
        }
    }

    /** Takes the lower account first, so that two transfers cannot deadlock. */
    public void transfer(int from, int to, long amount) throws SQLException {
        add(Math.min(from, to), from < to ? -amount : amount);
        add(Math.max(from, to), from < to ? amount : -amount);
    }

    public void add(int account, long amount) throws SQLException {
        try (var update =
                connection.prepareStatement("UPDATE account SET balance = balance + ? WHERE id = ?")) {
            update.setLong(1, amount);
            update.setInt(2, account);
            update.executeUpdate();
        }
    }

    /** A locking read: it waits for unfinished transfers. */
    public Map<Integer, Long> balances() throws SQLException {
        var balances = new TreeMap<Integer, Long>();
        try (var statement = connection.createStatement();
                var rows = statement.executeQuery("SELECT id, balance FROM account FOR UPDATE")) {
            while (rows.next()) {
                balances.put(rows.getInt(1), rows.getLong(2));
            }
        }
        return balances;
    }
}
