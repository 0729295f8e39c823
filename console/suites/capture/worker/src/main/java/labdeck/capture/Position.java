package labdeck.capture;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.Map;
import org.apache.kafka.connect.source.SourceRecord;

/** An offset, and the partition that it is an offset of. */
record Position(JsonNode partition, JsonNode offset) {
    private static final List<String> PLACE = List.of("file", "pos", "event", "row", "gtids", "snapshot");

    static Position of(SourceRecord record) {
        return new Position(Json.tree(record.sourcePartition()), Json.tree(record.sourceOffset()));
    }

    /** Whether it names a place in the binlog, and is no part of an initial snapshot. */
    boolean isComplete() {
        JsonNode snapshot = offset.path("snapshot");
        return offset.has("file") && offset.has("pos")
                && (snapshot.isMissingNode() || snapshot.asText().equals("false"));
    }

    /** The entries that say where it is, without those that say when. */
    List<JsonNode> place() {
        return PLACE.stream().map(offset::path).toList();
    }

    Map<String, Object> cursor() {
        return Map.of("version", 1, "offset", offset);
    }
}
