"""The console's memory over many refreshes, taken back to back from a real server."""

import asyncio
import json
import sys
from pathlib import Path

import psutil

from console.config import Appearance
from console.databases.urls import parse_url
from console.watch.origins.single_server import SingleServerOrigin
from screens.shell.feed import Feed
from screens.shell.keymap import Keymap
from screens.terminal.app import ConsoleApp

REFRESHES, WARM_UP, DETAILS = 20_000, 2000, 300
SESSIONS, CHURN = 100, 2.0


def run(work):
    # Imported here, since the console that is measured runs this module too.
    from tests.benchmarks.harness import loads, peers
    from tests.benchmarks.harness.figures import Figure
    from tests.support.terminal import Terminal

    with loads.roomy_server(work / "lab") as (_, address):
        top, result = peers.labdeck_top(address), work / "rss.json"
        command = [sys.executable, "-m", __name__, top.command[-1], result]
        with (
            loads.sessions_held(address, SESSIONS, churn=CHURN),
            Terminal(command, env=top.environment, cwd=Path(__file__).parents[3]) as terminal,
        ):
            assert terminal.process.wait(1800) == 0, terminal.output[-2000:].decode()
    warm, last = json.loads(result.read_text())
    measure = f"RSS after {REFRESHES:,} refreshes with churn and {DETAILS} details"
    return [Figure(measure, "MiB", last, f"after {WARM_UP:,}", warm, 1.05)]


class _Hurried(SingleServerOrigin):
    """Never waits for the next interval, and plays the operator between snapshots."""

    app = None

    async def snapshots(self):
        self.rss, controller, every = [], self.app.controller, REFRESHES // DETAILS
        for number in range(1, REFRESHES + 1):
            yield await self._sampler.sample()
            if number % every == 0:
                for command in (("first", "last")[number // every % 2], "detail"):
                    controller.perform(command)
                assert len(controller.tab.trail) == 2
            elif number % every == 10:
                controller.perform("back")
            if number in (WARM_UP, REFRESHES):
                self.rss.append(psutil.Process().memory_info().rss / 2**20)


async def _soak(url):
    origin = _Hurried(parse_url(url), ssh=None, interval_seconds=1)
    feed = Feed(origin)
    origin.app = ConsoleApp([feed], Appearance(), Keymap({}, ""))
    following = asyncio.create_task(feed.follow())
    following.add_done_callback(lambda _: origin.app.exit())
    await origin.app.run_async()
    await following
    assert not origin.app.crash and len(feed.frame.snapshot.sessions) >= SESSIONS - 1
    return origin.rss


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(asyncio.run(_soak(sys.argv[1]))))
