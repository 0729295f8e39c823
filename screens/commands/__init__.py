"""The commands that open the console. Each imports only what it needs."""
