"""Staged incidents on real servers, as `top` shows them on a small screen."""

import asyncio
import os
from contextlib import closing

import pytest

from tests.support.incidents import INCIDENTS
from tests.support.screens import console_on


@pytest.mark.parametrize(
    ("engine", "incident"), INCIDENTS, ids=lambda it: getattr(it, "__name__", it)
)
async def test_the_cause_is_on_the_first_screen(stages, engine, incident):
    stage = await asyncio.to_thread(stages, engine)
    with closing(incident(stage)) as steps:
        url = await asyncio.to_thread(next, steps)
        async with console_on(stage.origin(url), size=(80, 24)) as console:
            await console.sees("running")
            expected = await asyncio.to_thread(next, steps)
            await console.sees(*expected.words)
            diagnoses = console.controller.tab.frame.snapshot.diagnoses
    (found,) = (it for it in diagnoses if it.kind == expected.kind)
    if expected.session:
        assert (found.session, found.pid) == (expected.session, os.getpid())
    stage.close_clients()
