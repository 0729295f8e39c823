"""The commands without the console, for labdeck's own child processes."""

from console.cli.main import labdeck_group, run_group

run_group(labdeck_group())
