CREATE TABLE labdeck.rule_runs (
    id text PRIMARY KEY,
    number bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    deployment text NOT NULL,
    environment text NOT NULL,
    flow text NOT NULL,
    flow_version text NOT NULL,
    node text NOT NULL,
    correlation text NOT NULL,
    plan text NOT NULL,
    plan_version integer NOT NULL,
    plan_digest text NOT NULL,
    input text,
    binding_hash text NOT NULL,
    requested_by text NOT NULL,
    state text NOT NULL
        CHECK (state IN ('running', 'succeeded', 'failed', 'cancelled', 'commit_unknown')),
    final boolean NOT NULL DEFAULT false,
    attempt integer NOT NULL,
    lease_until timestamptz NOT NULL,
    heartbeat_at timestamptz NOT NULL DEFAULT now(),
    cancel_requested boolean NOT NULL DEFAULT false,
    host text NOT NULL,
    pid integer,
    phase text NOT NULL DEFAULT 'starting',
    rss bigint,
    peak_rss bigint,
    memory_limit bigint,
    started_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    failure text,
    message text,
    report jsonb,
    sample json,
    sample_expires_at timestamptz,
    evidence_digest text,
    UNIQUE (deployment, environment, flow, correlation, node)
);

CREATE TABLE labdeck.artifacts (
    id text PRIMARY KEY,
    run text NOT NULL REFERENCES labdeck.rule_runs,
    attempt integer NOT NULL,
    kind text NOT NULL CHECK (kind IN ('output', 'quarantine')),
    state text NOT NULL CHECK (state IN ('pending', 'ready', 'failed', 'expired')),
    reference text NOT NULL UNIQUE,
    location text NOT NULL,
    key text NOT NULL UNIQUE,
    binding_hash text NOT NULL,
    digest text NOT NULL,
    schema_hash text NOT NULL,
    rows bigint NOT NULL,
    bytes bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL,
    checked_at timestamptz NOT NULL DEFAULT now(),
    claimed_until timestamptz NOT NULL DEFAULT '-infinity',
    removed boolean NOT NULL DEFAULT false
);

CREATE UNIQUE INDEX one_live_artifact ON labdeck.artifacts (run, kind)
    WHERE state IN ('pending', 'ready');
CREATE INDEX ON labdeck.artifacts (run);
CREATE INDEX ON labdeck.artifacts (checked_at) WHERE NOT removed;
CREATE INDEX ON labdeck.rule_runs (lease_until) WHERE state IN ('running', 'commit_unknown');
CREATE INDEX ON labdeck.rule_runs (sample_expires_at) WHERE sample IS NOT NULL;
