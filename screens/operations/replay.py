"""The keys of a replay."""

import re
import time
from functools import partial

from console.base.errors import BadInput
from console.base.text import format_duration, parse_duration
from console.watch.origins.replay import ReplayOrigin
from screens.lines import between, clock
from screens.shell.forms import Field, Form
from screens.shell.operator import Operator

_DAY_NS = 86400 * 10**9


def _player(op: Operator) -> ReplayOrigin:
    assert op.tab.player, "the controller offers these commands in a replay only"
    return op.tab.player


async def play(op: Operator) -> None:
    _player(op).toggle()


async def _step(count: int, op: Operator) -> None:
    _player(op).step(count)


async def _speed_up(factor: float, op: Operator) -> None:
    _player(op).set_speed(_player(op).speed * factor)


async def _jump(direction: int, none_left: str, op: Operator) -> None:
    if event := _player(op).jump(direction):
        op.tab.feed.break_history()
    op.tell(event or none_left, "accent")


step, step_back = partial(_step, 1), partial(_step, -1)
faster, slower = partial(_speed_up, 2), partial(_speed_up, 0.5)
next_event = partial(_jump, 1, "No later event.")
previous_event = partial(_jump, -1, "No earlier event.")


async def seek(op: Operator) -> None:
    player, now_ns = _player(op), op.snapshot.taken_ns

    def moment(text: str) -> int:
        return parse_moment(text, player.start_ns, player.end_ns, now_ns)

    length = between(player.start_ns, player.end_ns)
    text = f"It runs from {clock(player.start_ns)} to {clock(player.end_ns)} ({length})."
    hint = "A time of day (14:05:30), from the start (10m), from here (+30s, -2m), or 50%."
    field = Field("moment", "Go to", help=hint, required=True, check=moment)
    answers = await op.ask(Form("Seek", "go", text, [field]))
    op.tab.feed.break_history()
    player.seek(moment(answers["moment"]))


def parse_moment(text: str, start_ns: int, end_ns: int, now_ns: int) -> int:
    if share := re.fullmatch(r"(\d{1,3}(?:\.\d+)?)\s*%", text):
        return start_ns + round((end_ns - start_ns) * float(share[1]) / 100)
    if of_day := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?", text):
        hour, minute, second = (int(part or 0) for part in of_day.groups())
        for day_ns in range(start_ns, end_ns + _DAY_NS, _DAY_NS):
            date = time.localtime(day_ns // 10**9)[:3]
            # The end of that second, so that the snapshot taken within it is the one found.
            moment_ns = int(time.mktime((*date, hour, minute, second, 0, 0, -1)) + 1) * 10**9 - 1
            if start_ns <= moment_ns < end_ns + 10**9:
                return moment_ns
        length = format_duration((end_ns - start_ns) / 1e9)
        raise BadInput(f"{text} is not within the {length} from {clock(start_ns)}")
    sign = {"+": 1, "-": -1}.get(text[:1])
    offset_ns = round(parse_duration(text[1:] if sign else text) * 1e9)
    return now_ns + sign * offset_ns if sign else start_ns + offset_ns
