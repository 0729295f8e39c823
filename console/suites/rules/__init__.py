"""The rules suite."""
