package labdeck.capture;

import java.sql.SQLException;
import java.util.List;
import java.util.Map;

/** J: which group was begun, and the checkpoint up to which the log needs no second look. */
record Journal(Database state) {
    static final String CREATE = """
            CREATE TABLE journal (
              seq BIGINT AUTO_INCREMENT PRIMARY KEY, entry ENUM('begun', 'checkpoint') NOT NULL,
              group_id BIGINT NOT NULL)""";

    void begun(long group) throws SQLException {
        state.execute("INSERT INTO journal (entry, group_id) VALUES ('begun', ?)", group);
    }

    void checkpointAt(long group) throws SQLException {
        state.execute("INSERT INTO journal (entry, group_id) VALUES ('checkpoint', ?)", group);
    }

    long checkpoint() throws SQLException {
        return Long.parseLong(state.value("SELECT COALESCE(MAX(group_id), 0) FROM journal WHERE entry = 'checkpoint'"));
    }

    List<Map<String, String>> rows() throws SQLException {
        return state.rows("SELECT * FROM journal ORDER BY seq");
    }
}
