"""The lines around a view: the header, the tabs, notices, progress and key hints."""

import time
from collections.abc import Iterable, Sequence

from console.base.text import format_duration
from console.watch.origins.replay import ReplayOrigin
from screens.lines import (
    Cell,
    Line,
    between,
    clock,
    fit_line,
    line,
    line_width,
    meter,
    on,
    spread,
    wrap_short,
)
from screens.shell.commands import COMMANDS
from screens.shell.keymap import Keymap
from screens.shell.notices import Activity, Notices
from screens.shell.tab import Tab

_MARKS = {"accent": "•", "good": "✓", "warning": "!", "bad": "✗"}


def header(tab: Tab, tabs: Sequence[Tab], width: int) -> Line:
    origin, frame = tab.feed.origin, tab.frame
    left: list[Cell] = [(" labdeck ", "bold accent"), (f" {origin.name} ", "bold")]
    if len(tabs) > 1:
        troubled = sum(bool(each.feed.trouble) for each in tabs if each is not tab)
        left.append((f"({tabs.index(tab) + 1} of {len(tabs)}) ", "faint"))
        left.append((f" {troubled} more out of reach " * bool(troubled), "warning"))
    if origin.has_lab and origin.owner:
        left.append((f" as {origin.owner} ", "faint"))
    elif frame and len(servers := frame.snapshot.servers) == 1 and (it := servers[0].identity):
        # The server's own name and port, which a tunnel hides.
        left.append((f" {it.engine} {it.version} on {it.host}:{it.port} ", "faint"))
    right: list[Cell] = [("read-only  " * (origin.readonly and origin.has_lab), "warning")]
    if tab.paused and tab.feed.frame:
        behind = (tab.feed.frame.snapshot.taken_ns - tab.paused.snapshot.taken_ns) / 1e9
        right.append((f"PAUSED {format_duration(behind)}  ", "bold warning"))
    right.append(f"{clock(frame.snapshot.taken_ns)} " if frame else "")
    return on("bar", spread(line(*left), line(*right), width))


def tab_strip(tab: Tab, names: Iterable[str], keys: Keymap, width: int) -> Line:
    trail = line(*((f" › {view.title}", "bold") for view in tab.trail[1:]))
    current = line((f" {keys.key(tab.main)} {COMMANDS[tab.main].label} ", "bold accent selected"))
    if trail:
        return (*current, *trail)

    def strip(gap: str, longest: int) -> Line:
        spans: Line = ()
        for name in names:
            label = COMMANDS[name].label[:longest]
            other = line((f"{gap}{keys.key(name)} ", "accent"), (f"{label} ", "faint"))
            spans += current if name == tab.main else other
        return spans

    strips = (strip(gap, longest) for gap, longest in ((" ", 20), ("", 20), ("", 4)))
    return next((each for each in strips if line_width(each) <= width), current)


def transport(player: ReplayOrigin, now_ns: int, width: int) -> Line:
    mode = (
        (f" ▶ {player.speed:g}x ", "bold good") if player.playing else (" paused ", "bold warning")
    )
    place = f" {between(player.start_ns, now_ns)} of {between(player.start_ns, player.end_ns)} "
    ending = line((place, "faint"), (f"cut short: {player.cut} " if player.cut else "", "warning"))
    room = max(10, width - 10 - line_width(ending))
    done = round(room * (now_ns - player.start_ns) / max(1, player.end_ns - player.start_ns))
    done = max(0, min(room, done))
    bar = line(("━" * done, "accent"), ("─" * (room - done), "rule"))
    return (*fit_line([mode], 10), *bar, *ending)


def warnings(tab: Tab, width: int) -> list[Line]:
    """Why the view below is not to be trusted."""
    lines: list[Line] = []
    if trouble := tab.feed.trouble:
        age = f"STALE {format_duration(tab.feed.age)}" if tab.frame else "NO DATA"
        lines += wrap_short(line((f" {age} ", "bold bad"), (trouble, "bad")), width, 3, 1)
    if tab.view.problem:
        lines += wrap_short(line((" ✗ ", "bold bad"), (tab.view.problem, "bad")), width, 3, 3)
    return lines


def messages(notices: Notices, width: int, most: int) -> list[Line]:
    """The newest notice may take several lines, and earlier ones give way to it."""
    lines: list[Line] = [_progress(activity, width) for activity in notices.activities[-3:]]
    for notice in reversed(notices.unread):
        if (room := most - len(lines)) > 0:
            words = line(
                (f" {_MARKS[notice.tone]} {clock(notice.at_ns)} ", f"bold {notice.tone}"),
                notice.text,
            )
            lines[:0] = wrap_short(words, width - 2, room, 3)
    return lines[-most:] if most > 0 else []


def _progress(activity: Activity, width: int) -> Line:
    progress = activity.progress
    bar = ""
    if progress and progress.total and progress.done is not None:
        bar = f"{meter(progress.done, progress.total, 12)} {progress.done / progress.total:.0%} "
    detail = (progress.brief or progress.text) if progress else ""
    left = line((f" ▸ {activity.label}  ", "bold accent"), (detail, "faint"))
    elapsed = format_duration(time.monotonic() - activity.started)
    return spread(left, line((f" {bar}", "accent"), (f"{elapsed} ", "faint")), width)


def footer(hints: Iterable[str], keys: Keymap, width: int, *, deep: bool) -> Line:
    def hint(name: str) -> Line:
        return line((f" {keys.key(name)}", "bold accent"), f" {COMMANDS[name].label} ")

    always = (*hint("palette"), *hint("help"), *(() if deep else hint("close")))
    chosen: Line = ()
    for name in hints:
        if keys.keys(name) and line_width((*chosen, *hint(name), *always)) <= width:
            chosen += hint(name)
    return on("bar", fit_line(spread(chosen, always, width), width))
