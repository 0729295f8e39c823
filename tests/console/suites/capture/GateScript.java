package labdeck.capture;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.Scanner;

/** Feeds each line, a JSON list of events, to a new gate, and prints the state that it ends in. */
public final class GateScript {
    public static void main(String[] arguments) {
        Scanner lines = new Scanner(System.in);
        while (lines.hasNextLine()) {
            AdmissionGate gate = new AdmissionGate("c");
            Json.parse(lines.nextLine()).forEach(event -> feed(gate, event));
            System.out.println(Json.text(gate.state()));
        }
    }

    private static void feed(AdmissionGate gate, JsonNode event) {
        StoredOffset stored = new StoredOffset(event.get("offset_key"), event.get("D"));
        Position received = new Position(event.get("partition"), event.get("offset"));
        switch (event.get("kind").asText()) {
            case "FOUND_AT_START" -> gate.foundAtStart(stored);
            case "QUIET_OBSERVATION" -> gate.snapshotSignal();
            case "RAW_CALLBACK" -> gate.callback(event.get("id").asLong(), List.of(received));
            case "RAW_ACK_RETURNED" -> gate.acknowledged(event.get("id").asLong());
            case "D_VERIFIED" -> gate.stored(stored);
            default -> throw new IllegalArgumentException(event.toString());
        }
    }
}
