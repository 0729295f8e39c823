"""Read-only observers. They know nothing of leases, runs or screens."""
