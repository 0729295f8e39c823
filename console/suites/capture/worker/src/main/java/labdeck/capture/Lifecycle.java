package labdeck.capture;

import io.debezium.engine.DebeziumEngine;
import java.util.concurrent.Semaphore;

/** Writes down the engine's starts and stops. */
record Lifecycle(Events events, boolean holdClose) implements DebeziumEngine.ConnectorCallback {
    @Override
    public void connectorStarted() {
        events.emit("CONNECTOR_STARTED");
    }

    @Override
    public void taskStarted() {
        events.emit("TASK_STARTED");
    }

    @Override
    public void pollingStarted() {
        events.emit("POLLING_STARTED");
    }

    @Override
    public void pollingStopped() {
        events.emit("POLLING_STOPPED");
    }

    @Override
    public void taskStopped() {
        events.emit("TASK_STOPPED");
    }

    /** The engine calls this from inside {@code close()}, so holding it holds the real close. */
    @Override
    public void connectorStopped() {
        if (holdClose) {
            events.emit("TEST_CLOSE_HELD");
            new Semaphore(0).acquireUninterruptibly();
        }
        events.emit("CONNECTOR_STOPPED");
    }
}
