"""The commands without the console, for labdeck's own child processes."""

import gc

from console.cli.main import labdeck_group, run_group

gc.set_threshold(20_000, 3, 3)  # At the usual 700, a supervisor's imports cause a hundred sweeps.
run_group(labdeck_group())
