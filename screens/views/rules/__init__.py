"""Rule workers and their past runs."""
