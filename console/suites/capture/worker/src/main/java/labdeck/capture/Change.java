package labdeck.capture;

import io.debezium.data.Envelope;
import io.debezium.time.MicroTimestamp;
import java.time.LocalDateTime;
import java.time.temporal.ChronoUnit;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;

/** One row as it is after a change, or as it was before its deletion, in text that MySQL reads. */
record Change(String table, boolean deleted, Map<String, String> row) {
    private static final LocalDateTime EPOCH = LocalDateTime.of(1970, 1, 1, 0, 0);

    /** Empty for a heartbeat or a schema change. */
    static Optional<Change> of(SourceRecord record) {
        if (!Envelope.isEnvelopeSchema(record.valueSchema())) {
            return Optional.empty();
        }
        Struct envelope = (Struct) record.value();
        boolean deleted = envelope.getStruct("after") == null;
        Struct image = envelope.getStruct(deleted ? "before" : "after");
        Map<String, String> row = new LinkedHashMap<>();
        for (Field field : image.schema().fields()) {
            row.put(field.name(), text(field, image.getWithoutDefault(field.name())));
        }
        return Optional.of(new Change(envelope.getStruct("source").getString("table"), deleted, row));
    }

    private static String text(Field field, Object value) {
        if (value instanceof Long micros && MicroTimestamp.SCHEMA_NAME.equals(field.schema().name())) {
            return EPOCH.plus(micros, ChronoUnit.MICROS).toString();
        }
        return value == null ? null : value.toString();
    }
}
