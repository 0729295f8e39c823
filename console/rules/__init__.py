"""Data rules: plans, isolated workers, artifacts and their ledger."""
