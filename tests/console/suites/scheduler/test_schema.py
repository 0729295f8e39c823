import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.base.errors import BadInput
from console.suites.scheduler.schema import MAX_SCHEMA_BYTES, TABLES, read_definitions

CREATES = [f"CREATE TABLE `{table}` (n INT)" for table in TABLES]
MINIMAL = ";\n".join(CREATES) + ";\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("schema") / "tables.sql"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_definitions(path)

    return read


def test_nothing_but_definitions_is_kept(read):
    more = ["ALTER TABLE xxl_job_log ADD m INT", "create unique index i on xxl_job_log (m)"]
    text = (
        "-- it's a comment; really\n# and so; is this\nDROP DATABASE other;\n"
        "CREATE DATABASE IF NOT EXISTS `xxl_job`;\nuse `xxl_job`;\n/*!40101 SET NAMES utf8 */;\n"
        f"{MINIMAL}INSERT INTO xxl_job_user VALUES ('; CREATE TABLE t (n INT);');\n"
        + ";".join(more)
    )
    assert read(text) == CREATES + more


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_file_saved_on_another_system_reads_the_same(read, ending):
    assert read("\ufeff" + f"--\n-- 表\n{MINIMAL}".replace("\n", ending)) == CREATES


@given(st.text("a;'\"`\\-#/* \n表"))
def test_any_quoted_text_stays_whole(read, text):
    quoted = text.replace("\\", "\\\\").replace("'", "''")
    statement = f"CREATE TABLE extra (n INT COMMENT '{quoted}')"
    assert read(f"{statement};{MINIMAL}") == [statement, *CREATES]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not xxl-job's schema; it does not create xxl_job_group, "),
        (";".join(CREATES[:-1]), "does not create xxl_job_user$"),
        (MINIMAL + "CREATE TABLE `xxl_job` . t (n INT)", "in the database `xxl_job`"),
        (MINIMAL + "CREATE TABLE IF NOT EXISTS prod.t (n INT)", "in the database prod"),
        ("\n\nCREATE TABLE t (n INT COMMENT 'cut", "the ' on line 3 is never closed"),
        ("/* " * 100_000, r"the /\* on line 1 is never closed"),
        (MINIMAL.encode("utf-16"), "not UTF-8"),
        (" " * (MAX_SCHEMA_BYTES + 1), "larger than the limit of 1 MiB"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named_with_its_cause(read, content, message):
    with pytest.raises(BadInput, match=rf"tables\.sql: .*{message}"):
        read(content)
