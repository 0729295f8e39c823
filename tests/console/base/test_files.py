import json
import os

import pytest

from console.base.documents import MAX_DOCUMENT_BYTES, read_json, read_toml
from console.base.errors import BadInput
from console.base.files import json_bytes, publish, publishing


def test_publishing_never_overwrites_and_leaves_no_draft(tmp_path):
    publish(tmp_path / "evidence", b"first")
    with pytest.raises(FileExistsError, match=r"/evidence'"):
        publish(tmp_path / "evidence", b"second")
    with pytest.raises(KeyboardInterrupt), publishing(tmp_path / "half") as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"evidence": b"first"}


def test_json_is_written_byte_for_byte_like_the_batch_tools(shared):
    theirs = shared / "cases" / "batch-tools" / "candidate" / "candidate.json"
    assert json_bytes(read_json(theirs, dict)) == theirs.read_bytes()


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    (tmp_path / "f.json").write_bytes(b'\xef\xbb\xbf{\r\n"a": 1\r\n}\r\n')
    assert read_json(tmp_path / "f.json", dict[str, int]) == {"a": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b'{"a": 1,}', "line 1"),
        (b'{"a": 1,\n}', "trailing comma"),
        (b'{"a": 1 // one\n}', "no comments"),
        (b"```json\n{}\n```", "Markdown fence"),
        ("{“a”: 1}".encode(), "straight double quotes"),
        (b'{"a": 1, "a": 2}', "appears twice"),
        (b'{"a": NaN}', "NaN"),
        (b'{"a": "1"}', "Expected `int`"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
        pytest.param(b"[" * 65 + b"]" * 65, "limit of 64", id="deep"),
        pytest.param(b"[" * 10**6, "limit of 64", id="deeper than the parser's stack"),
        pytest.param(b" " * (MAX_DOCUMENT_BYTES + 1), "limit of 16 MiB", id="large"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "f.json").write_bytes(content)
    with pytest.raises(BadInput, match=rf"f\.json: .*{cause}"):
        read_json(tmp_path / "f.json", dict[str, int])


def test_a_pipe_is_refused_and_not_waited_on(tmp_path):
    os.mkfifo(tmp_path / "f.json")
    with pytest.raises(BadInput, match="not a regular file"):
        read_json(tmp_path / "f.json", dict)


@pytest.mark.parametrize("odd", [1e22, 10**30, "é😀\x7f", "\udc80", float("nan"), [[], {}]])
def test_json_is_written_byte_for_byte_as_the_batch_tools_write_it(odd):
    value = {"b": [odd, {"x": None}], "a": {}}
    assert json_bytes(value) == f"{json.dumps(value, indent=2, sort_keys=True)}\n".encode()


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("```toml\na = 1\n```", "Markdown fence"),
        ("a = 1\r\nb = “x”", "straight double quotes"),
        ("a =\xa01", "no-break space"),
        ("a = 1\rb = 2", "LF or CRLF"),
    ],
)
def test_a_slip_in_toml_is_named(tmp_path, text, advice):
    (tmp_path / "a.toml").write_bytes(text.encode())
    with pytest.raises(BadInput, match=advice):
        read_toml(tmp_path / "a.toml")
