"""Whether a slot is in use, and by what."""
