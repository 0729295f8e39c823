import pytest

from console.base.errors import BadInput
from console.suites.capture.cases import select_cases


def names(*wanted, repeat=1):
    return [case.name for case in select_cases(wanted, repeat)]


def test_the_default_is_the_labs_seven_with_shared_and_sdk_apart():
    cases = [case for case in select_cases(()) if case.mode != "init"]
    assert [(it.name, it.lane, it.quiet_seconds(60), it.witness) for it in cases] == [
        ("first-heartbeat-0", 0, 10, False),
        ("first-heartbeat-1000", 0, 10, True),
        ("resume-heartbeat-1000", 0, 60, False),
        ("resume-heartbeat-0", 0, 60, False),
        ("sdk-first-heartbeat-1000", 1, 10, False),
        ("sdk-resume-heartbeat-0", 1, 60, False),
        ("sdk-resume-heartbeat-1000", 1, 60, False),
    ]


def test_a_resume_brings_its_init_and_its_first_start():
    assert names("resume-heartbeat-0") == [
        "warm-init",
        "first-heartbeat-1000",
        "resume-heartbeat-0",
    ]
    assert {case.lane for case in select_cases(["sdk-resume-heartbeat-0"])} == {0}


def test_each_round_starts_from_fresh_state():
    cases = select_cases(["cold", "first-heartbeat-0"], 2)
    assert [(case.name, case.namespace) for case in cases] == [
        ("cold-init", "cold"),
        ("first-heartbeat-0", "cold"),
        ("cold-init-round-2", "cold-round-2"),
        ("first-heartbeat-0-round-2", "cold-round-2"),
    ]


@pytest.mark.parametrize("keepalive", [1, 2, 10, 15, 60, 90])
def test_a_resume_outlasts_the_servers_heartbeat_within_the_labs_limit(keepalive):
    resume = select_cases(["resume-heartbeat-0"])[-1]
    assert 0.8 * keepalive + 3 <= resume.quiet_seconds(keepalive) <= 90


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(BadInput, match=r"no capture case 'tls'.*tls-on.*groups are all"):
        names("tls")
