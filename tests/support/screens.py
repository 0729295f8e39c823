"""Driving the console in a test, and snapshots that no real lab can be made to give on cue."""

import asyncio
from contextlib import asynccontextmanager

from msgspec.structs import replace
from textual import events

from console import wiring
from console.config import Appearance
from console.watch.origins.origin import Origin
from console.watch.snapshot import (
    CaseStatus,
    Countdown,
    Jvm,
    LeaseStatus,
    LiveTable,
    Milestone,
    RunStatus,
    ServerStatus,
    SlotStatus,
    Snapshot,
    Waiter,
    Worker,
)
from probes.records import LockWait, ServerIdentity, Session, Transaction
from screens.dialogs.form import FormDialog
from screens.lines import plain
from screens.shell.feed import Feed
from screens.shell.keymap import Keymap
from screens.terminal.app import ConsoleApp
from tests.support.waiting import eventually

SECOND = 10**9
NOON = 1_780_315_200 * SECOND


def session(number, info=None, **fields):
    command = "Query" if info else "Sleep"
    made = Session(
        "a/source", number, "lab", "127.0.0.1:40100", "orders", command, 3, None, info, None
    )
    return replace(made, **fields)


def server(name="a/source", **fields):
    identity = ServerIdentity("mysql", "9.5.0", None, "rig", 23306, "/srv/lab")
    made = ServerStatus(name, "127.0.0.1:23306", "watched", observed_ns=NOON, identity=identity)
    return replace(
        made, **{"slot": name[0], "connected": 3, "running": 1, "queries_per_second": 12.0} | fields
    )


def snapshot(second=0, **fields):
    made = Snapshot(1, "rig", NOON + second * SECOND, (), (server(),), (), (), ())
    return replace(made, **fields)


def busy_lab(second=0):
    """One slot runs a capture case; the other drains behind a Binlog Dump."""
    began, run = NOON - 95 * SECOND, "capture-0601-115825"
    dump = "The Binlog Dump of worker 4188 outlived it; the server should notice in about 48s."
    steps = (("started", 0), ("snapshot signal", 4), ("first callback", 5), ("stored", 9))
    milestones = tuple(Milestone(name, began + at * SECOND) for name, at in steps)
    cases = (
        CaseStatus("shared-first", "done", "a", began, began + 40 * SECOND, "", milestones),
        CaseStatus(
            "shared-resume",
            "draining",
            "a",
            began + 41 * SECOND,
            milestones=(Milestone("started", began + 41 * SECOND), Milestone("closed", NOON)),
            countdown=Countdown("server idle", NOON + 48 * SECOND),
        ),
        CaseStatus("sdk-first", "waiting"),
    )
    registry = LiveTable(
        "Registry",
        ("Executor", "Address", "Last heartbeat", "Handlers"),
        (
            (
                "one",
                "http://127.0.0.1:9999/",
                "2026-06-01 11:59:58",
                "echo, sleep, fail-twice, crash",
            ),
        ),
    )
    return snapshot(
        second,
        slots=(
            SlotStatus(
                "a",
                "running",
                f"Run {run} is using it, and releases it when it ends.",
                LeaseStatus("7f3a9c01d2e4", "ada", began, "capture", run=run),
            ),
            SlotStatus(
                "b",
                "draining",
                dump,
                LeaseStatus("c41d77aa90b3", "李雷", began, "重试 study", NOON + 200 * SECOND),
            ),
        ),
        servers=(
            server(
                transactions=(Transaction("911", "RUNNING", 12, 41, 3, 1),),
                lock_waits=(LockWait(14, 12, "orders.line"),),
                named_locks={"owner": 12},
                queries_per_second=100.0 + 37 * second % 90,
            ),
            server("a/state"),
            server("b/source"),
            server("b/state", state="unwatched", observed_ns=NOON - 60 * SECOND),
        ),
        sessions=(
            session(11),
            session(12, pid=4242, run=run, seconds=41),
            session(14, "UPDATE line SET note = '中文' WHERE id = 1", pid=4242, run=run),
            session(9, server="b/source", command="Binlog Dump", db=None, seconds=77, note=dump),
        ),
        workers=(
            Worker(4200, "supervisor", 41 << 20, cpu=0.01, threads=2, run=run),
            Worker(
                4242,
                "jvm",
                (120 + 3 * second) << 20,
                label="shared-resume",
                cpu=0.35,
                threads=31,
                memory_limit=512 << 20,
                sessions=2,
                slot="a",
                run=run,
                jvm=Jvm(
                    (60 + 70 * (second % 4)) << 20,
                    512 << 20,
                    1.5,
                    4242,
                    "G1",
                    19,
                    8,
                    1,
                    58 << 20,
                    0.02,
                ),
            ),
        ),
        runs=(
            RunStatus(
                run,
                "capture",
                "ada",
                "running",
                "/srv/out/1",
                began,
                slots=("a",),
                cases=cases,
                tables=(registry,),
            ),
        ),
        queue=(Waiter("grace", None, NOON - 30 * SECOND, "nightly"),),
    )


class Script(Origin):
    """Yields the snapshots that a test pushes. With `lab`, calls go to that real lab."""

    def __init__(self, *snapshots, lab=None, name="rig", has_lab=True):
        self.name, self.has_lab, self.lab = name, has_lab, lab
        self.owner, self.readonly = lab.owner if lab else "ada", False
        self.interval_seconds = 3600
        self.focused = ()
        self._queue = asyncio.Queue()
        self.push(*snapshots)

    def push(self, *snapshots):
        for each in snapshots:
            self._queue.put_nowait(each)

    async def drained(self):
        await self._queue.join()

    async def snapshots(self):
        while True:
            yield await self._queue.get()
            self._queue.task_done()

    def focus(self, sessions):
        self.focused = sessions

    async def call(self, request, on_progress=None):
        return await request.run(self.lab) if self.lab else await super().call(request)


class DrivenConsole:
    """An operator's hands and eyes."""

    def __init__(self, app, pilot):
        self.app, self.pilot, self.controller = app, pilot, app.controller
        self.rings = []
        app.bell = lambda: self.rings.append(True)

    def text(self):
        """All that is on screen, with any dialog."""
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def selected_line(self):
        body = self.app.canvas.lines[2:]
        return next((plain(it) for it in body if it and "selected" in it[0][1]), "")

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def type(self, text):
        self.app.post_message(events.Paste(str(text)))
        await self.pilot.pause()

    async def sees(self, *wanted):
        """Wait until each text is on screen, wherever lines were wrapped."""
        try:
            await eventually(
                lambda: all(it in " ".join(self.text().split()) for it in wanted),
            )
        except AssertionError:
            raise AssertionError(f"{wanted} is not on screen:\n{self.text()}") from None

    async def opens_form(self, key):
        await self.press(key)
        await eventually(lambda: isinstance(self.app.screen, FormDialog), self.text())
        await self.pilot.pause()
        return self.app.screen.form


def lab_console(lab, size=(160, 48), **options):
    """The console on a real lab, sampling as fast as it may."""
    if "[watch]" not in lab.config.read_text():
        lab.configure("[watch]\ninterval_seconds = 0.25")
    return console_on(wiring.local_origin(lab.lab(**options)), size=size)


@asynccontextmanager
async def console_on(*origins, size=(120, 40), **settings):
    appearance = Appearance(**settings)
    feeds = [Feed(origin) for origin in origins]
    following = [asyncio.create_task(feed.follow()) for feed in feeds]
    app = ConsoleApp(feeds, appearance, Keymap(appearance.keys))
    try:
        async with app.run_test(size=size) as pilot:
            await eventually(lambda: feeds[0].frame or feeds[0].trouble, "the first snapshot")
            await pilot.pause()
            yield DrivenConsole(app, pilot)
    finally:
        for task in following:
            task.cancel()
        await asyncio.wait(following)
    for task in following:
        if not task.cancelled():
            task.result()
