"""What happens while a capture case runs."""
