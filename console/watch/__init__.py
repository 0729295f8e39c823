"""Snapshots of a lab, and the places that they come from."""
