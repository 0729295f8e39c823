"""Flows' credentials, and the Kestra export. `scripts/kestra` runs that on a real Kestra."""

import json
import re
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jwt
import pytest
import yaml
from aiohttp.test_utils import TestClient, TestServer

from console.rules.ledger import executions
from console.rules.service.app import Service
from console.rules.service.credentials import create_credential
from console.rules.service.executions import WAIT_SECONDS
from console.rules.storage import open_storage
from tests.support.rule_labs import RuleLab, http_call
from tests.support.waiting import finish, wait_until

CLEAN = {"id": "clean", "plan": "clean-orders", "input": {"dataset": "orders"}}


@pytest.fixture(scope="module")
def lab(postgres, tmp_path_factory):
    return RuleLab(tmp_path_factory.mktemp("executions"), postgres.new_database()).trust()


@pytest.fixture(scope="module")
def service(lab):
    with lab.serve("hold:console.rules.nodes.backends:execute") as running:
        yield running


@pytest.fixture
def hold(lab):
    (path := lab.folder / "hold").touch()
    yield
    path.unlink()


def issue(lab, flow="nightly"):
    path = lab.folder / secrets.token_hex(4)
    return finish(create_credential(lab.lab(), flow=flow, output=path)).id, path.read_text()


def ask(service, what, secret, correlation, **more):
    return service.call(
        "POST", f"/v1/{what}", secret, json.dumps({"correlation": correlation, **more})
    )


def tokens(service, secret, correlation):
    return {it["node"]: it["token"] for it in ask(service, "tokens", secret, correlation)["nodes"]}


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


def test_each_execution_is_a_run_of_its_own_with_tokens_that_outlast_it(lab, service):
    _, secret = issue(lab)
    given = [tokens(service, secret, name)["clean"] for name in ("mon", "tue", "tue")]
    monday, tuesday, again = map(service.post, given)
    assert monday["run"] != tuesday["run"] == again["run"]
    assert ["Idempotent-Replayed" in it.headers for it in (tuesday, again)] == [False, True]
    assert claims_of(given[0])["exp"] > time.time() + 2 * WAIT_SECONDS


def test_a_credential_is_private_listed_and_revoked_with_its_tokens(lab, service):
    made = lab.cli(
        "rules", "credential", "create", "nightly", "--output", lab.folder / "s", "--json"
    )
    path, name = Path(made.json["file"]), made.json["id"]
    secret = path.read_text()
    assert path.stat().st_mode & 0o077 == 0 and secret not in made.stdout
    assert secret not in str(lab.ledger.rows("SELECT * FROM labdeck.credentials"))
    token = tokens(service, secret, "revoked")["clean"]
    lab.cli("rules", "credential", "revoke", name)
    for reply in (service.post(token), ask(service, "tokens", secret, "later")):
        assert reply.status == 401 and "revoked" in reply["error"]
    assert re.search(rf"{name} +nightly .* revoked", lab.cli("rules", "credential", "list").stdout)


def test_a_credential_is_good_for_its_own_flow_alone(lab, service):
    lab.flow("other", CLEAN)
    _, secret = issue(lab, "other")
    token = tokens(service, secret, "alone")["clean"]
    assert claims_of(token)["flow"] == "other" and service.post(secret).status == 401
    for bad in (None, "é", secret[:-1], token):
        assert {ask(service, it, bad, "alone").status for it in ("tokens", "cancel")} == {401}
    assert ask(service, "tokens", secret, "../up").status == 400
    assert ask(service, "tokens", secret, "edited", flow_digest="0").status == 409
    ask(service, "cancel", secret, "shared-id")
    assert service.post(lab.tokens("shared-id")["clean"]).status == 200


def test_an_execution_keeps_the_plans_that_it_began_with(lab, service):
    _, secret = issue(lab)
    versions = [claims_of(tokens(service, secret, "long")["clean"])["flow_version"]]
    plan = json.loads((lab.rules / "order-totals.json").read_text())
    plan["input"]["dataset"] = "renamed"
    lab.trust(lab.write("newer.json", plan).name)
    for name in ("long", "next"):
        versions.append(claims_of(tokens(service, secret, name)["clean"])["flow_version"])
    assert versions[0] == versions[1] != versions[2]


def test_cancelling_an_execution_ends_its_nodes_and_starts_no_more(lab, service, hold):
    _, secret = issue(lab)
    token = tokens(service, secret, "killed")["clean"]
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(service.post, token)
        wait_until(lambda: any(it.correlation == "killed" for it in lab.runs()))
        assert len(ask(service, "cancel", secret, "killed")["cancelled"]) == 1
        assert waiting.result()["state"] == "cancelled"
    ask(service, "cancel", secret, "never")
    assert service.post(tokens(service, secret, "never")["clean"]).status == 409


async def test_a_node_that_starts_as_its_execution_is_cancelled_is_cancelled(lab, monkeypatch):
    answers = iter([False, True])

    async def cancelled_meanwhile(*_):
        return next(answers)

    monkeypatch.setattr(executions, "is_cancelled", cancelled_meanwhile)
    headers = {"Authorization": f"Bearer {lab.tokens('race')['clean']}"}
    async with (
        open_storage(lab.lab()) as storage,
        TestClient(TestServer(Service(storage, print).application())) as client,
    ):
        answer = await (await client.post("/v1/runs", headers=headers)).json()
    assert lab.read(answer["run"]).cancel_requested


def requests_of(tasks):
    for task in tasks:
        yield from requests_of(task.get("tasks", ()))
        if "uri" in task:
            yield task


def rendered(template, flow, secret, outputs):
    """Kestra's meaning of the expressions in an export's requests. Any other is an error."""
    services = flow["variables"]["services"]
    meanings = {
        r"execution\.id": lambda: "4kS0",
        r"secret\('LABDECK_\w+'\)": lambda: secret,
        r"vars\.services\[\(?(\d+).*\]": lambda n: services[int(n) % 2],
        r"fromJson\(outputs\['tokens'\]\.encryptedBody\)\.nodes\[(\d+)\]\.token": lambda n: outputs[
            "tokens"
        ]["nodes"][int(n)]["token"],
        r"fromJson\(outputs\['(\w+)'\]\.body\)\.artifact \| toJson": lambda task: json.dumps(
            outputs[task]["artifact"]
        ),
    }

    def value(found):
        matches = ((re.fullmatch(it, found[1], re.ASCII), to) for it, to in meanings.items())
        return next(to(*match.groups()) for match, to in matches if match)

    return re.sub(r"\{\{ (.*?) \}\}", value, template)


def test_the_exported_requests_complete_a_branching_flow(lab, service):
    names = ["clean-up 清洗.1", "clean_up 1", "totals"]
    branches = [{"id": it, "plan": "order-totals", "input": {"node": names[0]}} for it in names[1:]]
    lab.flow("Nightly 夜", CLEAN | {"id": names[0]}, *branches)
    options = ("--url", service.url, "--url", f"{service.url}/", "--cron", "0 2 * * *")
    flow = yaml.safe_load(lab.cli("rules", "export", "kestra", "Nightly 夜", *options).stdout)
    assert re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9._-]{0,99}", flow["id"]) and "inputs" not in flow
    assert flow["tasks"][-2]["type"].endswith(".Parallel")
    (_, secret), outputs = issue(lab, "Nightly 夜"), {}
    for task in requests_of(flow["tasks"] + flow["afterExecution"]):
        assert re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_-]*", task["id"]) and task["id"] not in outputs
        assert "retry" not in task
        templates = (task["uri"], task["body"], task["headers"]["Authorization"])
        uri, body, bearer = (rendered(it, flow, secret, outputs) for it in templates)
        outputs[task["id"]] = reply = http_call("POST", uri, body, {"Authorization": bearer})
        assert reply.status == 200, reply.body
    nodes = [it for name, it in outputs.items() if name.startswith("node_")]
    assert [(it["node"], it["counts"]["input"]) for it in nodes] == list(
        zip(names, (7, 3, 3), strict=True)
    )
