package labdeck.capture;

import java.util.List;
import org.apache.kafka.connect.source.SourceRecord;

/** The engine alone: each batch is acknowledged at once, and kept nowhere. */
record SdkPipeline(Events events) implements Pipeline {
    @Override
    public void receive(List<SourceRecord> batch, Acknowledgement acknowledgement) throws InterruptedException {
        events.emit("SDK_COMPONENT_CALLBACK", "records", batch.size());
        acknowledgement.send();
        events.emit("SDK_COMPONENT_ACK_RETURNED");
    }

    @Override
    public void observe(Metrics metrics, List<StoredOffset> offsets) {
        for (StoredOffset stored : offsets) {
            events.emit("SDK_D_OBSERVED", "D", stored.offset(), "offset_key", stored.key());
        }
    }
}
