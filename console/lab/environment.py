"""The variables through which a worker learns its slot. The names are the batch tools'."""

from console.lab.pool import DATABASES, HOST, ROLES, Role, Slot


def slot_markers(slot: Slot) -> dict[str, str]:
    """Enough to tell that a process was started for this slot, by labdeck or a batch tool."""
    return {"CDC_LAB_SLOT": slot.id, "CDC_WINDOW_MYSQL_PORT": str(slot.source.port)}


def slot_environment(slot: Slot) -> dict[str, str]:
    logins = {role: slot.login(role) for role in ROLES}
    variables = {
        **slot_markers(slot),
        "CDC_WINDOW_MYSQL_HOST": HOST,
        "CDC_WINDOW_MYSQL_USER": logins["source"].user,
        "CDC_WINDOW_MYSQL_PASSWORD": logins["source"].password,
        "CAPTURE_STATE_PORT": str(slot.state.port),
        "CAPTURE_TEST_URL": _jdbc_url(slot, "source"),
        "CAPTURE_STATE_URL": _jdbc_url(slot, "state"),
        "RUN_SHARED_CAPTURE_MATRIX": "1",
        "RUN_MYSQL_CDC_RECOVERY_WINDOWS": "1",
        "RUN_MYSQL_SNAPSHOT_SPLITS": "1",
    }
    for role, login in logins.items():
        variables[f"CDC_WINDOW_{role.upper()}_USER"] = login.user
        variables[f"CDC_WINDOW_{role.upper()}_PASSWORD"] = login.password
    return variables


def _jdbc_url(slot: Slot, role: Role) -> str:
    address = f"{HOST}:{slot.instance(role).port}/{DATABASES[role]}"
    return f"jdbc:mysql://{address}?useSSL=false&allowPublicKeyRetrieval=true"
