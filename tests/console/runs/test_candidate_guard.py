import os

import pytest

from console.base.errors import BadInput
from console.lab.candidates.candidate import load_candidate
from console.runs import candidate_guard
from console.runs.candidate_guard import CandidateGuard
from tests.support.operating import small_candidate
from tests.support.waiting import finish, wait_until


def test_a_candidate_is_hashed_again_for_any_write_however_it_is_hidden(own_lab, monkeypatch):
    candidate, guard = load_candidate(small_candidate(own_lab(slots=0))), CandidateGuard()
    check, hashings = candidate_guard.check_candidate, []
    monkeypatch.setattr(candidate_guard, "check_candidate", lambda it: hashings.append(check(it)))

    def is_spared_a_hashing():
        before = len(hashings)
        finish(guard.check(candidate))
        return len(hashings) == before

    wait_until(is_spared_a_hashing, "the files' times to settle", every=0.02)
    jar = candidate.classpath[0]
    was = jar.stat()
    jar.chmod(0o644)
    jar.write_bytes(bytes(was.st_size))
    os.utime(jar, ns=(was.st_atime_ns, was.st_mtime_ns))
    with pytest.raises(BadInput, match="does not have its recorded digest"):
        finish(guard.check(candidate))
