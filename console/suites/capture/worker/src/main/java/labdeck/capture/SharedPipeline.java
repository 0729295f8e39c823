package labdeck.capture;

import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.connect.source.SourceRecord;

/** Engine to log, and log to sink once the admission gate is open. */
final class SharedPipeline implements Pipeline {
    private static final Duration WITNESS_LIMIT = Duration.ofSeconds(30);

    private final Settings settings;
    private final Events events;
    private final Database source;
    /** Holds the owner lock and writes L, J and T, so a worker that loses the lock writes no more. */
    private final Database owner;
    private final AdmissionGate gate;
    private final ReleaseMark release;
    private final ChangeLog log;
    private final Journal journal;
    private final Sink sink;
    private AdmissionGate.State reported;

    SharedPipeline(Settings settings, Events events, Database source) throws SQLException {
        this.settings = settings;
        this.events = events;
        this.source = source;
        owner = Database.connect(Server.STATE).use(settings.schema());
        gate = new AdmissionGate(settings.capture());
        release = new ReleaseMark(events, owner);
        log = new ChangeLog(owner);
        journal = new Journal(owner);
        sink = new Sink(owner, journal);
    }

    @Override
    public void prepare() throws Exception {
        if (!"1".equals(owner.value("SELECT GET_LOCK(?, 0)", "pekko_capture_" + settings.capture()))) {
            throw new Refusal("another worker holds the owner lock of " + settings.capture());
        }
        if (settings.mode() == Settings.Mode.SERVE) {
            prepareToServe();
        } else {
            release.requireReleased(source);
        }
        OffsetTable.rows(owner).forEach(row -> gate.foundAtStart(StoredOffset.of(row)));
        reportGate();
        if (reported.phase() == AdmissionGate.Phase.PAUSED) {
            // Started, the engine would snapshot again and overwrite the one sign of the gap.
            throw new Refusal(reported.reason());
        }
        ControlTable.create(source);
        release.markServerUnknown(false);
    }

    @Override
    public void receive(List<SourceRecord> batch, Acknowledgement acknowledgement)
            throws SQLException, InterruptedException {
        long id = log.nextId();
        List<Position> positions = batch.stream().map(Position::of).toList();
        Position end = positions.get(positions.size() - 1);
        events.emit("RAW_CALLBACK", "id", id, "records", batch.size(), "offset", end.cursor());
        gate.callback(id, positions);
        log.append(id, end, batch.stream().flatMap(record -> Change.of(record).stream()).toList());
        events.emit("RAW_ACK_BEGIN", "id", id, "offset", end.cursor());
        acknowledgement.send();
        events.emit("RAW_ACK_RETURNED", "id", id);
        gate.acknowledged(id);
    }

    @Override
    public void observe(Metrics metrics, List<StoredOffset> offsets) throws SQLException {
        if (metrics.says("SnapshotAborted")) {
            gate.snapshotAborted();
        } else if (metrics.says("SnapshotCompleted") || metrics.says("SnapshotSkipped")) {
            gate.snapshotSignal();
        }
        for (StoredOffset stored : offsets) {
            gate.stored(stored);
            if (stored.position().isComplete()) {
                events.emit("D_VERIFIED", "D", stored.offset(), "offset_key", stored.key());
            }
        }
        reportGate();
        applyLog();
    }

    /** The witness: one change, a fence behind it, and one comparison once the fence is through. */
    @Override
    public void afterQuietWindow() throws Exception {
        if (!settings.witness() || gate.state().phase() != AdmissionGate.Phase.OPEN) {
            return;
        }
        source.transaction(() -> {
            Fixture.changeFirstRow(source);
            ControlTable.writeFence(source, events.attempt());
        });
        events.emit("WITNESS_WRITTEN");
        boolean arrived = Deadline.in(WITNESS_LIMIT).await(
                () -> applyLog().stream().anyMatch(change -> ControlTable.isFence(change, events.attempt())));
        events.emit("WITNESS",
                "fenceArrived", arrived,
                "source", Fixture.rows(source),
                "target", Fixture.rows(owner),
                "L", Map.of("batches", log.nextId() - 1),
                "J", journal.rows(),
                "T", sink.ledger(),
                "D", OffsetTable.rows(owner));
    }

    @Override
    public void closed(boolean endedHere) throws SQLException {
        events.emit("RELEASE", "endedHere", endedHere, "server", "unknown");
        release.markServerUnknown(endedHere);
    }

    @Override
    public void close() throws SQLException {
        owner.close();
    }

    private void prepareToServe() throws Exception {
        release.requireNoDump(source, settings.keepalive());
        if (Service.hasGap(source, owner)) {
            throw new Refusal("the source has purged the binlog of the stored offset, so changes may be missing");
        }
        if (!hasCompleteOffset()) {
            startOver();
        }
    }

    private boolean hasCompleteOffset() throws SQLException {
        return OffsetTable.rows(owner).stream().anyMatch(row -> StoredOffset.of(row).position().isComplete());
    }

    /** The snapshot will be taken anew, and cannot tell which rows have gone since an unfinished one. */
    private void startOver() throws SQLException {
        owner.transaction(() -> {
            for (String table : List.of(
                    "offsets", "schema_history", "change_log", "journal", "applied_groups", Fixture.TABLE)) {
                owner.execute("DELETE FROM " + table);
            }
        });
    }

    /** Applies what the log holds past the last checkpoint, and returns those changes. */
    private List<Change> applyLog() throws SQLException {
        if (gate.state().phase() != AdmissionGate.Phase.OPEN) {
            return List.of();
        }
        List<ChangeLog.Group> groups = log.groupsAfter(journal.checkpoint());
        for (ChangeLog.Group group : groups) {
            sink.apply(group);
        }
        return groups.stream().flatMap(group -> group.changes().stream()).toList();
    }

    private void reportGate() {
        AdmissionGate.State state = gate.state();
        if (!state.equals(reported)) {
            events.emit("PRODUCTION_ADMISSION", "phase", state.phase(), "reason", state.reason());
            if (settings.mode() == Settings.Mode.SERVE) {
                System.out.println("gate " + state.phase() + ": " + state.reason());
            }
        }
        reported = state;
    }
}
