"""The panes that views are made of, and the canvas that shows them."""
