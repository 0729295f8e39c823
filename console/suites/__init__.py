"""The suites that ship with labdeck."""
