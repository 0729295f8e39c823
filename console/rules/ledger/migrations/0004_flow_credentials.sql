-- What an orchestrator stores to run one flow. Only the secret's hash is kept.
CREATE TABLE labdeck.credentials (
    id text PRIMARY KEY,
    deployment text NOT NULL,
    environment text NOT NULL,
    flow jsonb NOT NULL,
    secret_sha256 text NOT NULL UNIQUE,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked boolean NOT NULL DEFAULT false
);

-- One run of a flow by an orchestrator, with the plans that it began with.
CREATE TABLE labdeck.executions (
    deployment text NOT NULL,
    environment text NOT NULL,
    flow text NOT NULL,
    correlation text NOT NULL,
    flow_version text,
    cancelled boolean NOT NULL DEFAULT false,
    PRIMARY KEY (deployment, environment, flow, correlation)
);
