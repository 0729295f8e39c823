"""Driving one trial: its steps, its relays, and its faults."""
