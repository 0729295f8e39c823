package labdeck.capture;

import java.sql.SQLException;

/** A captured table on the source. When a fence written there arrives, so has all before it. */
final class ControlTable {
    private static final String NAME = "capture_control";

    private ControlTable() {}

    /** MySQL logs this even when the table exists, so a resumed engine may replay it. */
    static void create(Database source) throws SQLException {
        source.execute("CREATE TABLE IF NOT EXISTS " + NAME + " (id CHAR(36) PRIMARY KEY)");
    }

    static void writeFence(Database source, String id) throws SQLException {
        source.execute("INSERT INTO " + NAME + " VALUES (?)", id);
    }

    static boolean isFence(Change change, String id) {
        return change.table().equals(NAME) && id.equals(change.row().get("id"));
    }
}
