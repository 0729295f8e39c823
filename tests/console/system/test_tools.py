import pytest

from console.base.redaction import SECRETS
from console.system.tools import end_of_log

SECRET = "d41d8cd98f00b204e9800998ecf8427e"


@pytest.mark.parametrize(
    "line", [f"{'.' * 380}{SECRET}", f"{SECRET}{'.' * ((16 << 10) - 25)}"], ids=["end", "start"]
)
def test_a_quoted_log_is_never_cut_inside_a_secret(tmp_path, line):
    SECRETS.add(SECRET)
    (log := tmp_path / "log").write_text(f"{line}\nlast")
    quoted = end_of_log(log)
    assert quoted.endswith("  last")
    assert SECRET[:8] not in quoted and SECRET[-8:] not in quoted
