"""Runs, their cases and their bundles."""
