package labdeck.capture;

/** A slot's two servers, as the environment describes them. */
enum Server {
    SOURCE("CDC_WINDOW_MYSQL_PORT"),
    STATE("CAPTURE_STATE_PORT");

    private final String portVariable;

    Server(String portVariable) {
        this.portVariable = portVariable;
    }

    String host() {
        return Settings.required("CDC_WINDOW_MYSQL_HOST");
    }

    String port() {
        return Settings.required(portVariable);
    }

    String expectedUuid() {
        return Settings.required("CAPTURE_EXPECT_" + name() + "_UUID");
    }

    String user() {
        return credential("USER");
    }

    String password() {
        return credential("PASSWORD");
    }

    /** A pool has one login for each server, or one for both. */
    private String credential(String part) {
        String own = System.getenv("CDC_WINDOW_" + name() + "_" + part);
        return own != null ? own : Settings.required("CDC_WINDOW_MYSQL_" + part);
    }
}
