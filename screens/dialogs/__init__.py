"""What lies over a view: forms, the filter prompt and the command palette."""
