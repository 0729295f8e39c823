"""Runs a plan inside PostgreSQL, where SQL gives exactly what the worker would."""
