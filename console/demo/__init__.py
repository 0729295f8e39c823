"""A sandbox lab and an example project."""
