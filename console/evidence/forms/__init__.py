"""The forms of evidence that are not a run's own bundle."""
