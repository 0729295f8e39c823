"""The terminal console, drawn with Textual."""
