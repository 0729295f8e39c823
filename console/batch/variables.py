"""The variables through which the batch tools tell a worker of its slot."""

from pathlib import Path

from probes.records import Address

DATABASES = {"source": "pekko_test_shared_wire", "state": "pekko_test_shared_state"}


def slot_markers(slot: str, source_port: int) -> dict[str, str]:
    """Enough to tell that a process was started for this slot, by labdeck or a batch tool."""
    return {"CDC_LAB_SLOT": slot, "CDC_WINDOW_MYSQL_PORT": str(source_port)}


def slot_variables(slot: str, source: Address, state: Address) -> dict[str, str]:
    return {
        **slot_markers(slot, source.port),
        "CDC_WINDOW_MYSQL_HOST": source.host,
        "CDC_WINDOW_MYSQL_USER": source.user,
        "CDC_WINDOW_MYSQL_PASSWORD": source.password,
        "CDC_WINDOW_SOURCE_USER": source.user,
        "CDC_WINDOW_SOURCE_PASSWORD": source.password,
        "CDC_WINDOW_STATE_USER": state.user,
        "CDC_WINDOW_STATE_PASSWORD": state.password,
        "CAPTURE_STATE_PORT": str(state.port),
        "CAPTURE_TEST_URL": jdbc_url(source, DATABASES["source"]),
        "CAPTURE_STATE_URL": jdbc_url(state, DATABASES["state"]),
        "RUN_SHARED_CAPTURE_MATRIX": "1",
        "RUN_MYSQL_CDC_RECOVERY_WINDOWS": "1",
        "RUN_MYSQL_SNAPSHOT_SPLITS": "1",
    }


def job_variables(evidence: Path, source_sha256: str) -> dict[str, str]:
    return {
        "BOOTSTRAP_EVIDENCE_RUN": evidence.name,
        "BOOTSTRAP_SOURCE_MANIFEST_SHA256": source_sha256,
        "CDC_LAB_EVIDENCE_DIR": str(evidence),
    }


def exclusive_use_variables(source_uuid: str, state_uuid: str) -> dict[str, str]:
    return {
        "CDC_LAB_EXCLUSIVE_LEASE": "exclusive-a0-b0-test-slot",
        "CAPTURE_EXPECT_SOURCE_UUID": source_uuid,
        "CAPTURE_EXPECT_STATE_UUID": state_uuid,
    }


def jdbc_url(server: Address, database: str) -> str:
    place = f"{server.host}:{server.port}/{database}"
    return f"jdbc:mysql://{place}?useSSL=false&allowPublicKeyRetrieval=true"
