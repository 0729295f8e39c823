"""The faults suite: cut a worker at each of its commits, and check the data."""
