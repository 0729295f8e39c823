"""Runs a plan in a limited child. Only `worker`, and what it imports, loads Polars."""
