"""Datasets, and how the worker reads each kind exactly."""
