"""The process that owns a run, from its slots to its closed bundle."""
