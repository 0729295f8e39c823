"""A real lab behind a real OpenSSH server, with a relay for the network between."""

import asyncio
import json
import shlex
import subprocess
import sys
from contextlib import aclosing

import psutil
import pytest

from console import VERSION
from console.base.errors import LabError, Refused, Unknown
from console.config import Host
from console.lab.history import read_history
from console.lab.leases.actions import acquire, release
from console.watch.origins.packing import Packer
from console.watch.origins.remote import RemoteOrigin
from tests.support.labs import LABDECK, run_labdeck
from tests.support.relay import Relay
from tests.support.sshd import SshClient, Sshd
from tests.support.terminal import Terminal
from tests.support.waiting import eventually, wait_until

AWKWARD = [
    "two words",
    "$(echo ran)",
    "`echo ran`",
    "a;b|c&d",
    'it\'s "q"',
    "*",
    "~",
    "-x",
    "",
    "数\n据",
]


class Rig:
    """The host `rig`, as seen from a laptop that has no config but SSH's."""

    def __init__(self, lab, sshd, relay, client, laptop):
        self.lab, self.sshd, self.relay, self.client, self.laptop = lab, sshd, relay, client, laptop

    def cli(self, *arguments, **options):
        return run_labdeck("--host=rig", "--owner=ann", *arguments, cwd=self.laptop, **options)

    def origin(self, *, owner="ann", readonly=False, patient=False, **settings):
        host = Host(name="rig", **settings)
        return RemoteOrigin(host, owner=owner, readonly=readonly, patient=patient)

    def run_arguments(self, script):
        """For `run`: one job, a Python script that is given its evidence folder."""
        project = self.lab.folder / "project"
        (project / "src" / "main").mkdir(parents=True)
        (project / "src" / "main" / "Job.java").write_text("class Job {}\n")
        (project / "pom.xml").write_text("<project/>\n")
        (project / "classes").mkdir()
        (project / "classes" / "job.txt").write_text("built\n")
        jobs, candidate = project / "jobs.json", self.lab.folder / "candidate"
        argv = [sys.executable, "-c", script, "{evidence}"]
        jobs.write_text(json.dumps([{"case_id": "job", "argv": argv}]))
        frozen = self.cli(
            "freeze", "--repo", project, "--output", candidate, "--classpath", project / "classes"
        )
        assert frozen.returncode == 0, frozen.stderr
        return ["run", "command", "--candidate", str(candidate), "--jobs", str(jobs), "--json"]


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def rig(sshd, mariadb_lab, tmp_path, monkeypatch):
    client = SshClient(tmp_path / "client")
    monkeypatch.setenv("LABDECK_SSH_CONFIG", str(client.config))
    sshd.install_labdeck(LABDECK, mariadb_lab.config)
    with Relay(sshd.port) as relay:
        client.add("rig", sshd, port=relay.port)
        yield Rig(mariadb_lab, sshd, relay, client, tmp_path)
    wait_until(lambda: not watchers(mariadb_lab), "the host's `watch` to end with its link")


def watchers(lab):
    return [
        process
        for process in psutil.process_iter(["cmdline", "environ"])
        if "watch" in (process.info["cmdline"] or ())
        and (process.info["environ"] or {}).get("LABDECK_CONFIG") == str(lab.config)
    ]


def holders(status):
    return [slot["lease"] and slot["lease"]["owner"] for slot in status["slots"]]


async def next_where(snapshots, condition):
    async with asyncio.timeout(120):
        while not condition(snapshot := await anext(snapshots)):
            pass
    return snapshot


def test_acquire_run_fetch_and_release(rig):
    write = "open(sys.argv[1] + '/a b.bin', 'wb').write(bytes(5 << 20))"
    arguments = rig.run_arguments(f"import sys; print('at work'); {write}")
    assert rig.cli("acquire", "b", "--json").json["slot"] == "b"
    assert holders(rig.cli("status", "--json").json) == [None, "ann"]
    assert rig.cli("acquire", "b", "--owner=bob").returncode == 4
    result = rig.cli(*arguments).json
    assert result["verdict"] == "pass"
    assert "at work" in rig.cli("logs", result["run"], "--follow").stdout
    assert rig.cli("release", "b").returncode == 0
    assert holders(rig.lab.cli("status", "--json").json) == [None, None]

    fetched = rig.cli("fetch", result["run"], "--output", "home", "--json").json
    (copy,) = (rig.laptop / "home").iterdir()
    assert (fetched["bundle"], fetched["verdict"]) == (str(copy), "pass")
    assert (copy / "job-b" / "a b.bin").read_bytes() == bytes(5 << 20)
    assert run_labdeck("verify", copy, "--json").json["verdict"] == "pass"
    assert "exists already" in rig.cli("fetch", result["run"], "--output", "home").stderr

    log = rig.lab.folder / result["bundle"] / "job-b" / "runner.log"
    log.chmod(0o600)
    log.write_text("edited\n")
    damaged = rig.cli("fetch", result["bundle"], "--output", "again")
    assert damaged.returncode == 1
    assert "job-b/runner.log does not have its recorded digest" in damaged.stderr
    assert not list((rig.laptop / "again").iterdir())


async def test_a_run_outlives_a_cut_link_and_the_view_comes_back_unaided(rig):
    go_on = rig.laptop / "go on"
    script = f"import os, time\nwhile not os.path.exists({str(go_on)!r}): time.sleep(0.05)"
    command = [LABDECK, "--host=rig", "--owner=ann", *rig.run_arguments(script)]
    origin = rig.origin()
    async with aclosing(origin.snapshots()) as snapshots:
        follower = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        try:
            before = await next_where(snapshots, lambda it: any(w.case for w in it.workers))
            assert "has not ended" in rig.cli("fetch", before.runs[0].id).stderr
            rig.relay.cut()
            coming = asyncio.create_task(next_where(snapshots, lambda it: not it.runs))
            await eventually(lambda: origin.trouble, "the loss to be noticed")
            assert "no link to rig" in origin.trouble
            answer, _ = await asyncio.to_thread(follower.communicate, timeout=120)
            assert (follower.returncode, json.loads(answer)["exit_code"]) == (3, 3)
        finally:
            go_on.touch()
        rig.relay.restore()
        after = await coming
    assert origin.trouble is None
    assert after.taken_ns > before.taken_ns
    assert rig.cli("verify", before.runs[0].bundle, "--json").json["verdict"] == "pass"


async def test_an_action_whose_answer_is_lost_is_unknown_and_happens_once(rig):
    here = rig.lab.lab("bob")
    await acquire(here, slot="a")
    async with rig.origin() as origin:
        request = acquire.request(slot="a", wait_seconds=120)
        with pytest.raises(Unknown, match="may or may not have happened"):
            await origin.call(request, lambda _: rig.relay.cut())
        with pytest.raises(Unknown, match="nothing was sent"):
            await origin.call(acquire.request(slot="b"))
        rig.relay.restore()
        await release(here, slot="a")

        async def granted():
            page = await origin.call(read_history.request())
            return [it.slot for it in page.events if (it.owner, it.kind) == ("ann", "acquired")]

        assert await eventually(granted, "the host to finish the action") == ["a"]
    assert holders(rig.lab.cli("status", "--json").json) == ["ann", None]


async def test_snapshots_and_calls_share_one_login(rig):
    logins, origin = rig.sshd.logins, rig.origin()
    async with aclosing(origin.snapshots()) as snapshots:
        await anext(snapshots)
        await asyncio.gather(*(origin.call(read_history.request()) for _ in range(3)))
        await origin.call(acquire.request(slot="a"))
        await next_where(snapshots, lambda it: it.slots[0].state == "leased")
    assert rig.sshd.logins == logins + 1


async def test_a_host_key_that_changes_ends_the_watch_and_refuses_commands(rig):
    async with aclosing(rig.origin().snapshots()) as snapshots:
        await anext(snapshots)
        with Sshd(rig.laptop / "other") as other:
            other.authorized.write_text(rig.sshd.authorized.read_text())
            rig.relay.target_port = other.port
            rig.relay.cut()
            rig.relay.restore()
            with pytest.raises(Refused, match=r"host key of rig .* has changed"):
                await next_where(snapshots, lambda _: False)
            refused = rig.cli("acquire", "a")
            assert (refused.returncode, other.logins) == (4, 0)
            assert "has changed" in refused.stderr
            assert rig.cli("exec", "a", "--", "true").returncode == 255


def test_a_configured_host_behind_a_jump_host(rig):
    rig.client.add("inside", rig.sshd, ProxyJump="rig")
    (rig.sshd.home / "my lab.toml").write_text(f'pool = "{rig.lab.folder}/pool.json"\n')
    (rig.laptop / "labdeck.toml").write_text(
        f'[[hosts]]\nname = "far"\nssh = "inside"\nconfig = "~/my lab.toml"\n'
        f"command = {json.dumps('echo Welcome; ' + shlex.quote(LABDECK))}\n"
    )
    rig.sshd.install("exit 1")
    assert rig.cli("acquire", "a", "--host=far").returncode == 0
    assert holders(rig.cli("status", "--json", "--host=far").json) == ["ann", None]
    assert rig.relay.accepted == 2


async def test_arguments_arrive_as_text(rig):
    owner, reason = " ".join(AWKWARD[:8]), " ".join(reversed(AWKWARD[:8]))
    origin = rig.origin(owner=owner)
    await origin.call(acquire.request(slot="a", reason=reason))
    async with aclosing(origin.snapshots()) as snapshots:
        lease = (await anext(snapshots)).slots[0].lease
    assert (lease.owner, lease.reason) == (owner, reason)
    script = "import json, sys; print(json.dumps([*sys.argv[1:], input()])); sys.exit(7)"
    words = ["exec", "a", f"--owner={owner}", "--", sys.executable, "-c", script, *AWKWARD]
    done = rig.cli(*words, input="piped\n")
    assert (done.returncode, done.json) == (7, [*AWKWARD, "piped"])


def test_the_sql_client_gets_a_terminal(rig):
    rig.cli("acquire", "a")
    with Terminal([LABDECK, "--host=rig", "--owner=ann", "sql", "a"], cwd=rig.laptop) as terminal:
        terminal.wait_for("a/source")
        terminal.send("SELECT 6 * 7 AS answer;", "enter")
        terminal.wait_for("42 |")
        terminal.send("exit", "enter")
        assert terminal.wait_for_exit() == 0


async def test_read_only_sends_nothing(rig):
    with pytest.raises(Refused, match="read-only"):
        await rig.origin(readonly=True).call(acquire.request())
    assert rig.relay.accepted == 0


async def test_a_listed_host_is_waited_for_and_a_named_one_is_not(rig):
    rig.relay.cut()
    assert rig.cli("status").returncode == 3
    origin = rig.origin(patient=True)
    async with aclosing(origin.snapshots()) as snapshots:
        first = asyncio.ensure_future(anext(snapshots))
        await eventually(lambda: origin.trouble, "the first try to fail")
        rig.relay.restore()
        assert [slot.id for slot in (await first).slots] == ["a", "b"]


async def test_a_missing_labdeck_says_what_to_install(rig):
    async with rig.origin(command="no-such-labdeck", patient=True) as origin:
        with pytest.raises(LabError, match=f"Install labdeck {VERSION} there"):
            await origin.call(acquire.request())
        with pytest.raises(LabError, match=f"Install labdeck {VERSION} there"):
            await anext(origin.snapshots())


async def test_another_version_says_what_to_install_and_does_nothing(rig):
    later = "import console; console.VERSION = '99.0'; from screens.entry.main import main; main()"
    async with rig.origin(command=shlex.join([sys.executable, "-c", later])) as origin:
        with pytest.raises(LabError, match=rf"has labdeck 99\.0; install {VERSION} there"):
            await origin.call(acquire.request())
    rig.sshd.install(f"echo {Packer().line({'version': 2}).decode()}")
    with pytest.raises(LabError, match=rf"version`\); install labdeck {VERSION} there"):
        await anext(rig.origin().snapshots())


def test_the_hosts_own_error_comes_home_with_its_exit_code(rig):
    rig.sshd.install_labdeck(LABDECK, rig.laptop / "absent.toml")
    for command in ("status", "acquire"):
        done = rig.cli(command)
        assert done.returncode == 2
        assert "absent.toml: No such file" in done.stderr


def test_the_console_keeps_old_data_without_a_link_and_quits_on_a_silent_one(rig):
    rig.cli("acquire", "a", "--reason", "before the cut")
    with Terminal([LABDECK, "--host=rig"], cwd=rig.laptop) as terminal:
        terminal.wait_for("before the cut")
        rig.relay.cut()
        terminal.wait_for("no link to rig")
        assert "before the cut" in terminal.text()
        rig.lab.cli("acquire", "b", "--reason", "during the cut")
        rig.relay.restore()
        terminal.wait_for(lambda screen: "during the cut" in screen and "no link" not in screen)
        rig.relay.stall()
        terminal.send("q")
        assert terminal.wait_for_exit() == 0
        assert b"Traceback" not in terminal.output


async def test_a_host_reads_top_statements_only_while_they_are_wanted(rig):
    async with rig.origin() as origin, aclosing(origin.snapshots()) as snapshots:

        async def are_counted():
            return any(it.statements_since_ns for it in (await anext(snapshots)).servers)

        assert not await are_counted()
        origin.want(["statements"])
        await eventually(are_counted)
