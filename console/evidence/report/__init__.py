"""A bundle shown to people and to CI systems."""
