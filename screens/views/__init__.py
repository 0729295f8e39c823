"""One file for each view. A view turns snapshots and query results into panes."""
