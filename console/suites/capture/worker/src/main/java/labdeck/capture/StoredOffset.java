package labdeck.capture;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Map;

/** A row of D. Its key is {@code [engine name, partition]}. */
record StoredOffset(JsonNode key, JsonNode offset) {
    static StoredOffset of(Map<String, String> row) {
        return new StoredOffset(Json.parse(row.get("offset_key")), Json.parse(row.get("offset_val")));
    }

    Position position() {
        return new Position(key.path(1), offset);
    }
}
