"""The bands that views are made of."""
