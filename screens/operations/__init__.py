"""What the action keys do: ask in a dialog, call the action, and say how it ended."""
