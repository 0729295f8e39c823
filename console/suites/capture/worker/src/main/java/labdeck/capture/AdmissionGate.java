package labdeck.capture;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Opens when this attempt's snapshot signal, callback, acknowledgement and stored offset agree on
 * one partition. It starts empty in each JVM: what an earlier attempt left can pause it, never open it.
 */
final class AdmissionGate {
    enum Phase { WAITING, OPEN, PAUSED }

    record State(Phase phase, String reason) {}

    private final JsonNode partition;
    private final JsonNode key;
    private final Map<Long, Position> unacknowledged = new HashMap<>();
    private final Set<List<JsonNode>> acknowledged = new HashSet<>();
    private boolean signalled;
    private boolean calledBack;
    private boolean confirmed;
    private boolean storedInSnapshot;
    /** A reason to pause that nothing in this attempt can undo. */
    private String fault;

    AdmissionGate(String capture) {
        partition = Json.tree(Map.of("server", capture));
        key = Json.tree(List.of(capture, partition));
    }

    synchronized void foundAtStart(StoredOffset stored) {
        checkKey(stored);
        if (!stored.position().isComplete()) {
            fault = "an earlier attempt left its initial snapshot unfinished, so changes may be missing";
        }
    }

    synchronized void snapshotSignal() {
        signalled = true;
    }

    synchronized void snapshotAborted() {
        fault = "the initial snapshot was aborted";
    }

    synchronized void callback(long id, List<Position> batch) {
        if (batch.stream().anyMatch(position -> !position.partition().equals(partition))) {
            fault = "a record came from another partition";
        }
        Position end = batch.get(batch.size() - 1);
        if (end.isComplete()) {
            calledBack = true;
            unacknowledged.put(id, end);
        }
    }

    synchronized void acknowledged(long id) {
        Position end = unacknowledged.remove(id);
        if (end != null && !confirmed) {
            acknowledged.add(end.place());
        }
    }

    synchronized void stored(StoredOffset stored) {
        checkKey(stored);
        storedInSnapshot = !stored.position().isComplete();
        confirmed |= acknowledged.contains(stored.position().place());
    }

    synchronized State state() {
        if (fault != null) {
            return new State(Phase.PAUSED, fault);
        }
        if (signalled && confirmed) {
            return new State(Phase.OPEN, "snapshot signal, callback, acknowledgement and stored offset agree");
        }
        if (storedInSnapshot) {
            return new State(Phase.PAUSED, "the stored offset is inside an unfinished initial snapshot");
        }
        return new State(Phase.WAITING, "this attempt has no " + firstMissing());
    }

    private String firstMissing() {
        if (!signalled) {
            return "snapshot signal";
        }
        if (!calledBack) {
            return "callback past the initial snapshot";
        }
        return acknowledged.isEmpty() ? "acknowledgement" : "stored offset equal to an acknowledged one";
    }

    private void checkKey(StoredOffset stored) {
        if (!stored.key().equals(key)) {
            fault = "an offset is stored for another partition";
        }
    }
}
