package labdeck.capture;

import java.sql.SQLException;
import java.util.List;

/** L: every batch that was received, committed before the engine is told so. */
record ChangeLog(Database state) {
    static final String CREATE =
            "CREATE TABLE change_log (id BIGINT PRIMARY KEY, end_offset TEXT NOT NULL, changes JSON NOT NULL)";

    /** A batch that changes rows. The sink applies it whole or not at all. */
    record Group(long id, List<Change> changes) {}

    long nextId() throws SQLException {
        return Long.parseLong(state.value("SELECT COALESCE(MAX(id), 0) + 1 FROM change_log"));
    }

    void append(long id, Position end, List<Change> changes) throws SQLException {
        state.execute("INSERT INTO change_log VALUES (?, ?, ?)", id, Json.text(end.offset()), Json.text(changes));
    }

    List<Group> groupsAfter(long id) throws SQLException {
        return state.rows("SELECT id, changes FROM change_log WHERE id > ? AND JSON_LENGTH(changes) ORDER BY id", id)
                .stream()
                .map(row -> new Group(
                        Long.parseLong(row.get("id")), List.of(Json.parse(row.get("changes"), Change[].class))))
                .toList();
    }
}
