"""The subcommands of `labdeck rules`."""
