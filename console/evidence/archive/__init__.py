"""The published form of bundles."""
