package labdeck.capture;

import java.sql.SQLException;
import java.util.List;
import java.util.Map;

/** The captured table, with the same rows in source and sink, and the empty state beside it. */
final class Fixture {
    static final String TABLE = "a";
    static final List<String> COLUMNS = List.of("id", "label", "amount", "revision", "note", "updated_at");
    static final String DESCRIPTION = "four rows of a(" + String.join(", ", COLUMNS) + ")";

    private static final String CREATE = """
            CREATE TABLE a (
              id BIGINT PRIMARY KEY, label VARCHAR(64) NOT NULL, amount DECIMAL(18, 4) NOT NULL,
              revision INT NOT NULL, note TEXT, updated_at DATETIME(6) NOT NULL)""";
    private static final String FILL = """
            INSERT INTO a VALUES
              (1, 'one', 1.0000, 1, NULL, '2026-01-01 00:00:00.000001'),
              (2, '二', -2.5000, 1, '', '2026-01-02 12:30:00.500000'),
              (3, 'three', 0.0001, 2, 'a ''quoted'' note', '2026-01-03 23:59:59.999999'),
              (4, 'four', 99999999999999.9999, 3, NULL, '2026-01-04 00:00:00.000000')""";
    private static final List<String> STATE_TABLES = List.of(
            OffsetTable.CREATE, SchemaHistoryTable.CREATE, ChangeLog.CREATE,
            Journal.CREATE, Sink.CREATE, ReleaseMark.CREATE);

    private Fixture() {}

    static void create(String schema, Database source, Database state) throws SQLException {
        for (Database database : List.of(source, state)) {
            database.execute("CREATE DATABASE `" + schema + "` CHARACTER SET utf8mb4");
            database.use(schema).execute(CREATE);
            database.execute(FILL);
        }
        for (String table : STATE_TABLES) {
            state.execute(table);
        }
    }

    static List<Map<String, String>> rows(Database database) throws SQLException {
        return database.rows("SELECT * FROM a ORDER BY id");
    }

    /** Gives each of the five other fields of id 1 a value that it did not have. */
    static void changeFirstRow(Database source) throws SQLException {
        source.execute("""
                UPDATE a SET revision = revision + 1, label = CONCAT('witness ', revision),
                  amount = amount + 10.0001, note = CONCAT('见证 ', revision),
                  updated_at = updated_at + INTERVAL 1000001 MICROSECOND
                WHERE id = 1""");
    }
}
