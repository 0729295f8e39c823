package labdeck.capture;

import java.sql.SQLException;
import java.util.List;
import java.util.Map;

/** The copy of the table, and T: the ledger of groups applied to it, written in the same commit. */
record Sink(Database state, Journal journal) {
    static final String CREATE = "CREATE TABLE applied_groups (group_id BIGINT PRIMARY KEY, changes INT NOT NULL)";

    /** After a crash between the commit and its checkpoint, the ledger keeps a group from a second run. */
    void apply(ChangeLog.Group group) throws SQLException {
        journal.begun(group.id());
        if (state.value("SELECT 1 FROM applied_groups WHERE group_id = ?", group.id()) == null) {
            state.transaction(() -> write(group));
        }
        journal.checkpointAt(group.id());
    }

    List<Map<String, String>> ledger() throws SQLException {
        return state.rows("SELECT * FROM applied_groups ORDER BY group_id");
    }

    private void write(ChangeLog.Group group) throws SQLException {
        List<Change> changes = group.changes().stream().filter(change -> change.table().equals(Fixture.TABLE)).toList();
        for (Change change : changes) {
            if (change.deleted()) {
                state.execute("DELETE FROM a WHERE id = ?", change.row().get("id"));
            } else {
                state.execute("REPLACE INTO a VALUES (?, ?, ?, ?, ?, ?)",
                        Fixture.COLUMNS.stream().map(change.row()::get).toArray());
            }
        }
        state.execute("INSERT INTO applied_groups VALUES (?, ?)", group.id(), changes.size());
    }
}
