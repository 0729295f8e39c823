"""A trial in words: one line for its finding, and the whole of it for its cell."""

from collections.abc import Iterator

from console.base.text import counted
from console.suites.faults.records import Checked, Start, Transaction, Trial


def what_happened(trial: Trial) -> str:
    """The outcome, and why."""
    outcome = trial.outcome
    if outcome == "unknown":
        return "; ".join(trial.gaps) or "it did not reach its end"
    if outcome == "not_injected":
        return f"not_injected at try {trial.tries}: {trial.missed}"
    if outcome == "stuck":
        last, restarts = trial.starts[-1], len(trial.starts) - 1
        return f"stuck: {last.step} {_ending(last)}" + (
            f", after {counted(restarts, 'restart')}" if restarts else ""
        )
    if outcome == "diverged" and trial.check:
        paused = "it paused, and " if trial.has_paused else ""
        return f"diverged: {paused}{_wrong(trial.check)}"
    return outcome


def where(trial: Trial) -> str:
    """Such as ` (kill-after at commit 2 of INSERT orders on state)`."""
    places = (
        f"{it.fault} at {_named(it.transaction)}" if it.transaction else it.fault
        for it in trial.injections
    )
    return f" ({', then '.join(places)})" if trial.injections else ""


def story(trial: Trial, repeat: str) -> str:
    sections = {
        f"{trial.aim.name}: {what_happened(trial)}": iter(trial.notes),
        "The fault": _faults(trial),
        "What the worker did next" if trial.injections else "What the worker did": _sequel(trial),
        "The check": _check(trial.check),
        "To repeat this trial": iter([f"{repeat} {trial.aim.name}"] if repeat else ()),
    }
    blocks = [[title, *(f"  {it}" for it in lines)] for title, lines in sections.items()]
    return "\n\n".join("\n".join(it) for it in blocks if len(it) > 1 or it is blocks[0]) + "\n"


def _faults(trial: Trial) -> Iterator[str]:
    for it in trial.injections:
        yield f"{_clock(trial, it.at_ns)} {it.fault}: {it.seen}"
        if it.transaction:
            yield f"It was {_named(it.transaction)}:"
            yield from (f"  {statement}" for statement in it.transaction.statements)


def _sequel(trial: Trial) -> Iterator[str]:
    since = trial.injections[0].at_ns if trial.injections else 0
    events: list[tuple[int, list[str]]] = []
    for start in trial.starts:
        if start.started_ns > since:
            events.append((start.started_ns, [f"{start.step} started; its log is {start.log}"]))
        events.append((start.ended_ns or 0, [f"{start.step} {_ending(start)}"]))
    for it in trial.afterwards:
        statements = [f"  {statement}" for statement in it.statements]
        events.append((it.at_ns, [f"{_named(it)}{':' * bool(statements)}", *statements]))
    for at_ns, (first, *more) in sorted(events):
        yield f"{_clock(trial, at_ns)} {first}"
        yield from more
    for shape in () if trial.injections else trial.shapes:
        yield f"{counted(shape.commits, 'commit')} of {shape.label} on {shape.server}"


def _check(check: Checked | None) -> Iterator[str]:
    if check and check.comparisons:
        yield from (line for it in check.comparisons for line in it.lines())
    elif check:
        yield _wrong(check)


def _wrong(check: Checked) -> str:
    unequal = (f"{it.state} has {it.counts}" for it in check.comparisons if it.differences)
    said = f"the check exited with {check.exit_code}; its log is {check.log}"
    return check.mismatch or "; ".join(unequal) or said


def _named(transaction: Transaction) -> str:
    return f"commit {transaction.nth} of {transaction.label} on {transaction.server}"


def _ending(start: Start) -> str:
    if start.timed_out:
        return "timed out"
    if start.exit_code is None:
        return "ran until the trial's end"
    code = start.exit_code
    return f"was killed by signal {-code}" if code < 0 else f"exited with {code}"


def _clock(trial: Trial, at_ns: int) -> str:
    return f"+{max(0, at_ns - (trial.started_ns or at_ns)) / 1e9:.2f}s"
