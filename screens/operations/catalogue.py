"""The module of each command that is an operation. It is imported when its key is first pressed."""

OPERATIONS = {
    name: module
    for module, names in {
        "leases": "acquire renew release takeover clear sql",
        "servers": "start_servers stop_servers",
        "runs": "freeze run stop log",
        "bundles": "files verify archive report fetch",
        "saving": "save",
        "replay": "play step step_back next_event previous_event faster slower seek",
    }.items()
    for name in names.split()
}
