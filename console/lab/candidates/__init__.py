"""Read-only, hashed copies of code."""
