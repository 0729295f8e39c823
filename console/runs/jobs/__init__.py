"""Running a user's program on frozen code, for any suite."""
