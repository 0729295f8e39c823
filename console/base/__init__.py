"""Errors, redaction, safe text and write-once files."""
