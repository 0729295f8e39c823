"""Where a view's snapshots come from."""
