"""From a session to its process, run and lease."""
