package labdeck.capture;

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Instant;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;

/** events.jsonl: one line for each thing that happened, written as it happens. */
final class Events {
    private final String attempt = UUID.randomUUID().toString();
    // Not a channel: the engine interrupts its threads, and that would close one.
    private final OutputStream file;

    Events(Path folder) throws IOException {
        file = new FileOutputStream(folder.resolve("events.jsonl").toFile(), true);
    }

    String attempt() {
        return attempt;
    }

    synchronized void emit(String kind, Object... namesAndValues) {
        long millis = System.currentTimeMillis();
        Map<String, Object> event = new TreeMap<>(Map.of(
                "kind", kind,
                "attempt", attempt,
                "nanoTime", System.nanoTime(),
                "epoch_ns", millis * 1_000_000,
                "at", Instant.ofEpochMilli(millis).toString()));
        for (int i = 0; i < namesAndValues.length; i += 2) {
            event.put((String) namesAndValues[i], namesAndValues[i + 1]);
        }
        try {
            file.write((Json.text(event) + "\n").getBytes(StandardCharsets.UTF_8));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
