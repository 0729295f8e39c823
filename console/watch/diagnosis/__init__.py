"""Why something is stuck, worked out from recent snapshots alone."""
