package labdeck.capture;

import io.debezium.connector.mysql.MySqlConnector;
import java.util.Properties;

/** Debezium's settings. Those that are not named here keep their defaults. */
final class EngineConfig {
    private static final int ABOVE_ANY_PORT = 1 << 16;

    private EngineConfig() {}

    static Properties of(Settings settings) {
        Properties config = new Properties();
        config.put("name", settings.capture());
        config.put("topic.prefix", settings.capture());
        config.put("connector.class", MySqlConnector.class.getName());
        config.put("database.hostname", Server.SOURCE.host());
        config.put("database.port", Server.SOURCE.port());
        config.put("database.user", Server.SOURCE.user());
        config.put("database.password", Server.SOURCE.password());
        config.put("database.ssl.mode", settings.tls());
        config.put("driver.allowPublicKeyRetrieval", "true");
        config.put("driver.connectionTimeZone", "UTC");
        // A pool's servers use their ports as ids.
        config.put("database.server.id", String.valueOf(ABOVE_ANY_PORT + (settings.capture().hashCode() >>> 2)));
        config.put("database.include.list", settings.schema());
        // On a source in use, rows change before the first offset is taken.
        config.put("snapshot.mode", settings.mode() == Settings.Mode.SERVE ? "initial" : "no_data");
        config.put("decimal.handling.mode", "string");
        config.put("tombstones.on.delete", "false");
        config.put("heartbeat.interval.ms", String.valueOf(settings.heartbeatMillis()));
        config.put("connect.keep.alive.interval.ms", String.valueOf(settings.keepalive().toMillis()));
        config.put("max.batch.size", "64");
        config.put("poll.interval.ms", "100");
        // A retry would hide the failure that a case is there to record.
        config.put("errors.max.retries", "0");
        // By default the stored offset trails an acknowledgement by up to a minute.
        config.put("offset.flush.interval.ms", "0");
        config.put("offset.storage", OffsetTable.class.getName());
        config.put(OffsetTable.SCHEMA_SETTING, settings.schema());
        config.put("schema.history.internal", SchemaHistoryTable.class.getName());
        config.put("schema.history.internal.store.only.captured.databases.ddl", "true");
        config.put(SchemaHistoryTable.SCHEMA_SETTING, settings.schema());
        return config;
    }
}
