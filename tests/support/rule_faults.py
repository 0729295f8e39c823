"""labdeck, dying or hanging at one exact step: `rule_faults.py WHAT:MODULE:FUNCTION ARGUMENTS`.

WHAT is `kill-before`, `kill-after`, or `hold`, which waits while the file `hold` is in the lab.
"""

import asyncio
import os
import pkgutil
import signal
import sys
from pathlib import Path

from console.cli.main import labdeck_group, run_group


def install(fault):
    what, module, path = fault.split(":")
    *owners, name = path.split(".")
    owner = pkgutil.resolve_name(f"{module}:{'.'.join(owners)}")
    real = getattr(owner, name)
    hold = Path(os.environ["LABDECK_CONFIG"]).with_name("hold")

    async def faulty(*arguments, **options):
        if what == "kill-before":
            os.kill(os.getpid(), signal.SIGKILL)
        while what == "hold" and hold.exists():
            await asyncio.sleep(0.05)
        result = await real(*arguments, **options)
        if what == "kill-after":
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, faulty)


if __name__ == "__main__":
    install(sys.argv.pop(1))
    run_group(labdeck_group())
