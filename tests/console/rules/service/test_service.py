import asyncio
import base64
import json
import random
import signal
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from msgspec.structs import replace

from console.base.errors import BadInput
from console.rules.service.app import Service
from console.rules.service.tokens import Signer
from console.rules.settings import RulesConfig
from console.rules.storage import open_storage
from tests.support.rule_labs import COUNTS, RuleLab, bucket_settings
from tests.support.waiting import eventually, wait_until

HOLD = "hold:console.rules.nodes.backends:execute"
CLAIM, END = "console.rules.ledger.runs:claim", "console.rules.nodes.attempt:Attempt.end"


@pytest.fixture(scope="module")
def lab(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    settings = {"service": {"workers": 1, "shutdown_seconds": 0}}
    return RuleLab(folder, postgres.new_database(), **settings).trust()


@pytest.fixture(scope="module")
def service(lab):
    with lab.serve(HOLD) as running:
        yield running


@pytest.fixture
def hold(lab):
    """While this file exists, nodes wait just before their worker."""
    path = lab.folder / "hold"
    path.touch()
    yield path
    path.unlink(missing_ok=True)


def reissued(lab, token, *, expires=None, key_file=None, **changes):
    signer = Signer(RulesConfig(lab.lab()).key_file)
    claims = signer.read(token)
    signer = Signer(key_file) if key_file else signer
    return signer.mint(replace(claims.task, **changes), expires or claims.exp)


def runs_under(lab, correlation):
    select = "SELECT state, attempt FROM labdeck.rule_runs WHERE correlation = $1"
    return lab.ledger.rows(select, correlation)


def test_every_token_for_a_node_gets_its_one_answer(lab, service):
    token = lab.tokens("replay")["clean"]
    expired = reissued(lab, token, expires=1)
    assert service.post(expired).status == 401 and runs_under(lab, "replay") == []
    first = service.post(token)
    assert (first.status, first["state"], first["counts"]) == (200, "succeeded", COUNTS)
    assert b"rules/" not in first.body and "Idempotent-Replayed" not in first.headers
    assert service.post(token).headers["Idempotent-Replayed"] == "true"
    for again in (token, lab.tokens("replay")["clean"], expired):
        assert service.post(again).body == first.body
        assert service.call("GET", f"/v1/runs/{first['run']}", again).body == first.body
    assert runs_under(lab, "replay") == [("succeeded", 1)]


def test_a_token_that_is_not_genuine_starts_nothing(lab, service, tmp_path):
    token = lab.tokens("forged")["clean"]
    claims = jwt.decode(token, options={"verify_signature": False})
    head, _, signature = token.split(".")
    altered = base64.urlsafe_b64encode(json.dumps(claims | {"node": "totals"}).encode())
    for bad in [
        None,
        "nonsense",
        "é",
        f"{head}.{altered.decode().rstrip('=')}.{signature}",
        token.removesuffix(signature),
        jwt.encode(claims, None, "none"),
        jwt.encode(claims, "another algorithm's key, long enough", "HS256"),
        reissued(lab, token, key_file=tmp_path / "other.key"),
        reissued(lab, token, environment="production"),
        reissued(lab, token, deployment="theirs"),
    ]:
        reply = service.post(bad)
        assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer"), bad
    assert service.post(reissued(lab, token, node="absent")).status == 409
    assert runs_under(lab, "forged") == []


def test_a_token_is_good_for_its_own_node_alone(lab, service):
    ours, theirs = lab.tokens("ours"), lab.tokens("theirs")
    clean = service.post(ours["clean"])
    for token in (ours["totals"], theirs["clean"]):
        assert service.call("GET", f"/v1/runs/{clean['run']}", token).status == 403
        assert service.call("POST", f"/v1/runs/{clean['run']}/cancel", token).status == 403
    for token in (theirs["totals"], ours["clean"]):
        assert service.post(token, clean["artifact"]).status == 403
    assert runs_under(lab, "theirs") == []


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ('{"node": "totals"}', 400, "unknown field `node`"),
        ('{"plan": {}}', 400, "unknown field `plan`"),
        ('{"rows": [1]}', 400, "unknown field `rows`"),
        ('{"artifact": 1}', 400, "$.artifact"),
        ("[" * 4000, 400, "nested deeper"),
        (b"\xff", 400, "not UTF-8"),
        (" " * 5000, 413, "limit of 4096 bytes"),
    ],
    ids=["claim", "plan", "rows", "type", "deep", "bytes", "large"],
)
def test_a_body_carries_a_reference_and_nothing_else(lab, service, body, status, message):
    reply = service.call("POST", "/v1/runs", lab.tokens("body")["clean"], body)
    assert reply.status == status and message in reply["error"]
    assert runs_under(lab, "body") == []


def test_a_busy_service_refuses_new_work_and_still_answers(lab, service, hold):
    token = lab.tokens("busy")["clean"]
    running = service.post(token, wait=0)
    assert (running.status, running["state"]) == (202, "running")
    assert service.post(token, wait=0)["run"] == running["run"]
    refused = service.post(lab.tokens("extra")["clean"])
    assert (refused.status, refused.headers["Retry-After"]) == (429, "2")
    assert runs_under(lab, "extra") == [] and service.call("GET", "/healthz")["busy"] == 1

    cancel = f"/v1/runs/{running['run']}/cancel"
    assert service.call("POST", cancel, reissued(lab, token, expires=1)).status == 401
    assert service.call("POST", cancel, token).status in (200, 202)
    ended = service.post(token)
    assert (ended.status, ended["state"], ended["final"]) == (422, "cancelled", True)
    wait_until(lambda: service.call("GET", "/healthz")["busy"] == 0)


async def test_a_crowd_asking_for_health_costs_one_check(lab, monkeypatch):
    arrived, checks = [], []

    async def slow_check():
        checks.append(None)
        await eventually(lambda: len(arrived) == 20)

    async def count(request, handler):
        arrived.append(request)
        return await handler(request)

    monkeypatch.setattr("console.rules.service.app.HEALTH_SECONDS", 120)
    async with open_storage(lab.lab()) as storage:
        monkeypatch.setattr(storage.objects, "check_health", slow_check)
        application = Service(storage, print).application()
        application.middlewares.append(web.middleware(count))
        async with TestClient(TestServer(application)) as client:
            replies = await asyncio.gather(*(client.get("/healthz") for _ in range(20)))
    assert {reply.status for reply in replies} == {200} and len(checks) == 1


def test_a_crash_before_the_run_row_costs_nothing(lab, service):
    token = lab.tokens("early")["clean"]
    with lab.serve(f"kill-before:{CLAIM}") as dying, pytest.raises(ConnectionError):
        dying.post(token)
    assert service.post(token)["attempt"] == 1


@pytest.mark.parametrize("fault", ["kill-before", "kill-after"])
def test_a_crash_after_the_result_is_replayed_even_to_an_expired_token(lab, service, fault):
    token = lab.tokens(fault)["clean"]
    with lab.serve(f"{fault}:{END}") as dying, pytest.raises(ConnectionError):
        dying.post(token)
    lab.expire_leases()
    reply = service.post(reissued(lab, token, expires=1))
    assert (reply.status, reply["attempt"]) == (200, 1)


def test_an_expired_token_neither_takes_over_nor_waits_for_ever(lab, service):
    token = lab.tokens("orphan")["clean"]
    with lab.serve(f"kill-after:{CLAIM}") as dying, pytest.raises(ConnectionError):
        dying.post(token)
    lab.expire_leases()
    assert service.post(reissued(lab, token, expires=1)).status == 401
    assert runs_under(lab, "orphan") == [("failed", 1)]
    assert service.post(token)["attempt"] == 2


def test_sigterm_hands_over_what_it_has_no_time_for(lab, service, hold):
    token = lab.tokens("handed")["clean"]
    with lab.serve(HOLD) as leaving, ThreadPoolExecutor() as threads:
        waiting = threads.submit(leaving.post, token)
        wait_until(lambda: runs_under(lab, "handed"))
        leaving.process.send_signal(signal.SIGTERM)
        assert waiting.result().status == 503 and leaving.process.wait() == 0
    assert runs_under(lab, "handed") == [("failed", 1)]
    hold.unlink()
    assert service.post(token)["state"] == "succeeded"


def test_sigterm_finishes_what_it_has_time_for(rule_lab):
    rule_lab.set(service={"shutdown_seconds": 600})
    (hold := rule_lab.folder / "hold").touch()
    with rule_lab.serve(HOLD) as leaving, ThreadPoolExecutor() as threads:
        waiting = threads.submit(leaving.post, rule_lab.tokens()["clean"])
        wait_until(lambda: runs_under(rule_lab, "c1"))
        leaving.process.send_signal(signal.SIGTERM)
        wait_until(lambda: leaving.call("GET", "/healthz").status == 503)
        assert leaving.post(rule_lab.tokens("late")["clean"]).status == 503
        hold.unlink()
        assert waiting.result().status == 200 and leaving.process.wait() == 0


def test_the_key_is_private_and_must_stay_so(tmp_path):
    Signer(path := tmp_path / "token.key")
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o644)
    with pytest.raises(BadInput, match="others can read"):
        Signer(path)


def test_two_services_give_each_node_one_result_while_one_is_killed(rule_lab, minio):
    bucket, chance = minio.new_bucket(), random.Random(5)
    rule_lab.set(store=bucket_settings(bucket), lease_seconds=5)
    flows = [[rule_lab.tokens(f"c{number}") for _ in range(2)] for number in range(25)]
    callers = [(tokens, chance.randrange(2)) for pair in flows for tokens in pair * 2]
    answers = defaultdict(list)

    def ask(token, artifact, turn):
        while True:
            try:
                reply = services[turn % 2].post(token, artifact)
                if reply.status not in (429, 503):
                    assert reply.status == 200, reply.body
                    answers[reply["correlation"], reply["node"]].append(reply)
                    return reply["artifact"]
            except ConnectionError:
                pass
            turn += 1
            time.sleep(0.2)

    def run_flow(caller):
        tokens, turn = caller
        ask(tokens["totals"], ask(tokens["clean"], None, turn), turn)

    def doomed_is_midway():
        return len(answers) >= 10 and doomed.call("GET", "/healthz")["busy"]

    with rule_lab.serve() as survivor, rule_lab.serve(HOLD) as doomed:
        services = (survivor, doomed)
        with ThreadPoolExecutor(16) as threads:
            ended = threads.map(run_flow, callers)
            wait_until(doomed_is_midway, "some nodes to finish", every=0.05)
            (rule_lab.folder / "hold").touch()  # So that it surely dies with a node in hand.
            held = "SELECT FROM labdeck.rule_runs WHERE state = 'running' AND pid IS NULL"
            wait_until(lambda: rule_lab.ledger.rows(f"{held} AND heartbeat_at > started_at + '2s'"))
            doomed.kill()
            list(ended)

    assert len(answers) == 50 and sum(map(len, answers.values())) == 200
    for replies in answers.values():
        assert {(reply.status, reply.body) for reply in replies} == {(200, replies[0].body)}
    assert max(replies[0]["attempt"] for replies in answers.values()) > 1
    states = rule_lab.ledger.rows("SELECT state, count(*) FROM labdeck.rule_runs GROUP BY 1")
    assert states == [("succeeded", 50)]
    kept = rule_lab.ledger.rows("SELECT key, kind, state FROM labdeck.artifacts ORDER BY key")
    assert [key for key, _, _ in kept] == minio.keys(bucket)
    assert [state for _, kind, state in kept if kind == "output"] == ["ready"] * 50
