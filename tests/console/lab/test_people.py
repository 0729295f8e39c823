"""Several people on the pool's one account."""

import getpass
import json
import os
import subprocess
from pathlib import Path

import pytest

from console.lab import people
from console.lab.context import Lab
from tests.support.labs import LABDECK
from tests.support.operating import run_arguments, slot_of, wait_for_log
from tests.support.terminal import Terminal

ACCOUNT = getpass.getuser()


def login(port, address="192.0.2.7", *, terminal=True):
    variables = {"LABDECK_OWNER": "", "SSH_CONNECTION": f"{address} {port} 192.0.2.1 22"}
    return variables | ({"SSH_TTY": "/dev/pts/4"} if terminal else {})


@pytest.mark.parametrize(
    ("variables", "owner"),
    [
        ({}, ACCOUNT),
        (login(50001), f"{ACCOUNT}@192.0.2.7:50001"),
        (login(50002, terminal=False), f"{ACCOUNT}@192.0.2.7"),
        (login(50001) | {"SUDO_USER": "carol"}, "carol"),
        (login(50001) | {"SUDO_USER": "carol", "LABDECK_OWNER": "dave"}, "dave"),
    ],
)
def test_who_is_asking(mariadb_lab, variables, owner):
    env = os.environ | {"LABDECK_CONFIG": str(mariadb_lab.config)} | variables
    done = subprocess.check_output([LABDECK, "acquire", "--json"], env=env, start_new_session=True)
    assert json.loads(done)["owner"] == owner


def test_another_host_is_told_the_machine_unless_a_name_was_given():
    from console.watch.origins.remote import remote_origin

    machine = os.uname().nodename.partition(".")[0]
    assert remote_origin(Lab(), "rig").owner == f"{ACCOUNT}@{machine}"
    assert remote_origin(Lab(owner="alice"), "rig").owner == "alice"


def test_a_second_login_keeps_off_the_first_ones_slot(mariadb_lab):
    lab, first, second = mariadb_lab, login(50001), login(50002)
    owner = lab.cli("acquire", "a", "--json", env=first).json["owner"]
    lab.sql("CREATE TABLE mine (i INT)")
    job = run_arguments(lab, {"job": "connect().cursor().execute('DROP TABLE IF EXISTS mine')"})
    ran = lab.cli(*job, env=second)
    assert (ran.json["slots"], "has begun on slot b;" in ran.stderr) == (["b"], True)
    assert lab.sql("SHOW TABLES") == (("mine",),)
    for command in (["release", "a"], ["servers", "stop", "a"], [*job, "--slots", "a"]):
        refused = lab.cli(*command, env=second)
        assert (refused.returncode, f"--owner {owner}" in refused.stdout + refused.stderr) == (
            4,
            True,
        )
    assert lab.cli("release", "a", "--owner", owner, env=second).returncode == 0


def test_a_lease_under_the_accounts_name_is_reached_by_that_name(mariadb_lab):
    mariadb_lab.cli("acquire", "a", "--owner", ACCOUNT)
    assert f"--owner {ACCOUNT}" in mariadb_lab.cli("renew", "a", env=login(50001)).stderr
    assert mariadb_lab.cli("release", "a", "--owner", ACCOUNT, env=login(50001)).returncode == 0
    assert people.way_back("alice", "bob") == ""


def test_stopping_anothers_run_takes_a_reason_which_the_bundle_keeps(mariadb_lab):
    lab, script = mariadb_lab, "print('going', flush=True); time.sleep(600)"
    run = lab.cli(*run_arguments(lab, {"job": script}), "--detach").json["run"]
    try:
        wait_for_log(lab, run, "going")
        refused = lab.cli("stop", run, "--owner", "bob")
        assert ("--reason" in refused.stderr, slot_of(lab)["state"]) == (True, "running")
    finally:
        ended = lab.cli("stop", run, "--owner", "bob", "--reason", "the rig moves", "--json").json
    assert "stopped by bob: the rig moves" in Path(ended["bundle"], "manifest.json").read_text()


def test_the_console_asks_an_unnamed_login_for_a_name(mariadb_lab):
    lab = mariadb_lab
    lab.cli("acquire", "a", "--owner", "alice")
    for command in ("acquire", "release"):
        lab.cli(command, "b", env=login(50009))
        lab.cli(command, "b", "--owner", "bob")
    lab.cli("acquire", "b", "--owner", "bob"), lab.cli("release", "b", "--owner", "bob")
    with Terminal([LABDECK], env=lab.environment | login(50001)) as terminal:
        assert terminal.pump(120, until=lambda: "Your name, or its number" in terminal.text())
        assert "1  alice (holds slot a)\n  2  bob\nSet" in terminal.text()
        terminal.send("1", "enter")
        assert terminal.pump(120, until=lambda: " as alice " in terminal.text())
