package labdeck.capture;

import java.nio.file.Path;
import java.time.Duration;

/** What the arguments and the environment ask for. */
record Settings(
        Mode mode,
        String schema,
        String capture,
        long heartbeatMillis,
        Path folder,
        Duration quiet,
        Duration keepalive,
        String tls,
        boolean witness,
        boolean holdClose) {

    enum Mode { INIT, SHARED, SDK, SERVE, LOAD, GAP }

    static Settings of(String[] arguments) {
        if (arguments.length != 5) {
            throw new IllegalArgumentException(
                    "usage: init|observe|observe-sdk|serve|load|gap SCHEMA CAPTURE HEARTBEAT_MS FOLDER");
        }
        // Whoever holds the slot's lease sets this. Without it, the servers may be somebody else's.
        required("CDC_LAB_EXCLUSIVE_LEASE");
        return new Settings(
                mode(arguments[0]),
                name("SCHEMA", arguments[1]),
                name("CAPTURE", arguments[2]),
                number("HEARTBEAT_MS", arguments[3]),
                Path.of(arguments[4]),
                Duration.ofSeconds(numberFrom("CAPTURE_PROBE_QUIET_SECONDS", "10")),
                Duration.ofMillis(numberFrom("CAPTURE_PROBE_KEEPALIVE_MS", "60000")),
                optional("CAPTURE_PROBE_TLS", "preferred"),
                optional("CAPTURE_PROBE_WITNESS", "0").equals("1"),
                optional("CAPTURE_PROBE_HOLD_CLOSE", "0").equals("1"));
    }

    static String required(String variable) {
        String value = System.getenv(variable);
        if (value == null) {
            throw new IllegalArgumentException(variable + " is not set");
        }
        return value;
    }

    static String optional(String variable, String fallback) {
        return System.getenv().getOrDefault(variable, fallback);
    }

    private static Mode mode(String text) {
        return switch (text) {
            case "init" -> Mode.INIT;
            case "observe" -> Mode.SHARED;
            case "observe-sdk" -> Mode.SDK;
            case "serve" -> Mode.SERVE;
            case "load" -> Mode.LOAD;
            case "gap" -> Mode.GAP;
            default -> throw new IllegalArgumentException("no such mode: " + text);
        };
    }

    /** These names become SQL identifiers, patterns and MBean names. */
    private static String name(String what, String text) {
        if (!text.matches("\\w{1,48}")) {
            throw new IllegalArgumentException(what + " is 1 to 48 letters, digits or underscores");
        }
        return text;
    }

    private static long numberFrom(String variable, String fallback) {
        return number(variable, optional(variable, fallback));
    }

    private static long number(String what, String text) {
        if (!text.matches("\\d{1,9}")) {
            throw new IllegalArgumentException(what + " is not a whole number: " + text);
        }
        return Long.parseLong(text);
    }
}
