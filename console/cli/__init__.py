"""Parsing and printing for each command group."""
