"""The keys of a replay."""

import re
import time

from console.base.errors import BadInput
from console.base.text import format_duration, parse_duration
from screens.dialogs.fields import Field, Form
from screens.lines import between, clock
from screens.operations.operator import Operator
from screens.player import Player

_DAY_NS = 86400 * 10**9


def _player(op: Operator) -> Player:
    assert op.tab.player, "the desk offers these commands in a replay only"
    return op.tab.player


async def play(op: Operator) -> None:
    _player(op).toggle()


async def step(op: Operator) -> None:
    _player(op).step(1)


async def step_back(op: Operator) -> None:
    _player(op).step(-1)


async def faster(op: Operator) -> None:
    _player(op).set_speed(_player(op).speed * 2)


async def slower(op: Operator) -> None:
    _player(op).set_speed(_player(op).speed / 2)


async def next_event(op: Operator) -> None:
    _jump(op, 1, "No later event.")


async def previous_event(op: Operator) -> None:
    _jump(op, -1, "No earlier event.")


def _jump(op: Operator, direction: int, none_left: str) -> None:
    if event := _player(op).jump(direction):
        op.tab.feed.break_history()
    op.tell(event or none_left, "accent")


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
