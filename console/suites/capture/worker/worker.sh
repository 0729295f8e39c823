#!/bin/sh
# CLASSPATH MODE: one of the JVMs of faults.json. A sweep starts hundreds, so they start quickly.
export CAPTURE_PROBE_KEEPALIVE_MS=3000
exec java -Xmx512m -Duser.timezone=UTC -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$1" \
    labdeck.capture.Worker "$2" shop sweep 200 "$LABDECK_EVIDENCE"
