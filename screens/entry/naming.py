"""Asking an SSH login for a name, so that its leases are still its own after a new login."""

import asyncio

import click

from console.base.errors import BadInput
from console.base.text import safe_text
from console.lab import people
from console.lab.context import Lab
from console.lab.history import read_history
from console.lab.leases.store import read_lease

_RECENT_EVENTS, _MOST_NAMES = 500, 9


def ask_for_a_name(lab: Lab) -> None:
    if lab.given_owner or lab.readonly or not people.ssh_login() or not lab.has_pool:
        return
    names = _known_names(lab)
    click.echo("Other people use this account. Your leases and runs go by your name.", err=True)
    for number, (name, slots) in enumerate(names.items(), 1):
        holds = f" (holds slot {', '.join(slots)})" if slots else ""
        click.echo(safe_text(f"  {number}  {name}{holds}"), err=True)
    click.echo(f"Set {people.OWNER_VARIABLE} to use it in commands, and to skip this.", err=True)
    by_number = {str(number): name for number, name in enumerate(names, 1)}

    def chosen(typed: str) -> str:
        try:
            return people.checked_owner(by_number.get(typed.strip(), typed))
        except BadInput as error:
            raise click.UsageError(str(error)) from error

    question = "Your name, or its number" if names else "Your name"
    lab.given_owner = click.prompt(question, default=lab.owner, value_proc=chosen, err=True)


def _known_names(lab: Lab) -> dict[str, list[str]]:
    """Holders first, with their slots. A past login that holds nothing is of no use."""
    names: dict[str, list[str]] = {}
    for slot in lab.pool.slots:
        if (lease := read_lease(lab.pool, slot.id)) and lease.note.ours:
            names.setdefault(lease.owner, []).append(slot.id)
    for event in asyncio.run(read_history(lab, limit=_RECENT_EVENTS)).events:
        if len(names) < _MOST_NAMES and not people.is_ssh_login(event.by):
            names.setdefault(event.by, [])
    return names
