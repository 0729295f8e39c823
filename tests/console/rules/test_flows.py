import json

import pytest

from console.base.errors import BadInput
from console.lab.context import Lab
from console.rules import bindings
from console.rules.flows import load_flow
from console.rules.settings import RulesConfig
from console.rules.tasks import checked_correlation

FIRST = {"id": "a", "plan": "p", "input": {"dataset": "d"}}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"input": {"node": "a", "dataset": "d"}}, r"node 2 \(b\): fan-in is refused"),
        ({"input": {"node": ["a", "c"]}}, "fan-in is refused"),
        ({"input": {"nodes": ["a", "c"]}}, "fan-in is refused"),
        ({"inputs": [{"node": "a"}, {"dataset": "d"}]}, "fan-in is refused"),
        ({"input": {}}, "neither a dataset nor a node"),
        ({"input": {"node": "b"}}, "'b' is not an earlier node"),
        ({"id": "a", "input": {"node": "a"}}, "the same id"),
        ({"id": "../b", "input": {"node": "a"}}, r"node 2 .*may not have '\.' there"),
        ({"input": {"node": "a "}}, "may not have ' ' there"),
        ({"input": {"node": "a"}, "ouput": "table"}, "unknown field `ouput`"),
    ],
)
def test_a_faulty_node_is_named(tmp_path, second, message):
    path = tmp_path / "f.flow.json"
    nodes = [FIRST, {"id": "b", "plan": "p", **second}]
    path.write_text(json.dumps({"version": 1, "name": "f", "nodes": nodes}))
    with pytest.raises(BadInput, match=message):
        load_flow(path)


@pytest.mark.parametrize("text", ["", "..", "a/b", ".hidden", "a b", "a\n", "é", "x" * 129])
def test_a_correlation_id_cannot_shape_a_key(text):
    with pytest.raises(BadInput, match="not a correlation id"):
        checked_correlation(text)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('path = "a.csv"\ntable = "t"', "a dataset is one of"),
        ('url = "postgresql://u@127.0.0.1/d"', "needs both url and table"),
        ('url = "postgresql://u@127.0.0.1"\ntable = "t"', "must end with /DATABASE"),
        ('url = "oracle://u@127.0.0.1/d"\ntable = "t"', r"\[rules.datasets.d\]: a server's URL"),
        ('key = "k"\nendpoint = "127.0.0.1:9000"', "endpoint must look like https://"),
        ('key = "k"\nbucket = "s3://b"', "bucket is its name alone"),
        ('key = "k"\nbucket = "b"', "needs an endpoint"),
        ('key = "k"\nbucket = "b"\nendpoint = "http://127.0.0.1:1"', "give access_key"),
    ],
)
def test_a_faulty_binding_is_named(tmp_path, monkeypatch, table, message):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    (tmp_path / "labdeck.toml").write_text(f"[rules.datasets.d]\n{table}\n")
    with pytest.raises(BadInput, match=message):
        bindings.dataset(RulesConfig(Lab(tmp_path)), "d")


@pytest.mark.parametrize("name", ["Zoe\u0308", "सफ़ाई", "清洗 v1.2"])
def test_a_name_may_be_in_any_script(tmp_path, name):
    path = tmp_path / "f.flow.json"
    path.write_text(json.dumps({"version": 1, "name": name, "nodes": [{**FIRST, "id": name}]}))
    assert load_flow(path).nodes[0].id == name
