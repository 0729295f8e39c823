"""Checking a table on one server against its copy on the other."""
