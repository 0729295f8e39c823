"""The one loop that executes every suite."""
