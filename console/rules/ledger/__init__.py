"""The record, in PostgreSQL, of published plans, rule runs and what they handed on."""
