"""The right to use a slot."""
