"""The `labdeck` entry point, and the commands that open the console."""
