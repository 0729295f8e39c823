package example;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;

/** The leased slot. Its addresses and login arrive in the environment, never in arguments. */
final class Slot {
    private Slot() {}

    static Connection source() throws SQLException {
        return connect("CAPTURE_TEST_URL");
    }

    static Connection state() throws SQLException {
        return connect("CAPTURE_STATE_URL");
    }

    private static Connection connect(String urlVariable) throws SQLException {
        return DriverManager.getConnection(
                System.getenv(urlVariable),
                System.getenv("CDC_WINDOW_MYSQL_USER"),
                System.getenv("CDC_WINDOW_MYSQL_PASSWORD"));
    }
}
