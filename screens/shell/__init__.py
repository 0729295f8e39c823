"""The console without its terminal."""
