-- Artifact ids start with this, so ledgers that share a store leave each other's objects alone.
CREATE TABLE labdeck.identity (id text NOT NULL);
INSERT INTO labdeck.identity VALUES (left(gen_random_uuid()::text, 8));

CREATE TABLE labdeck.plans (
    deployment text NOT NULL,
    environment text NOT NULL,
    name text NOT NULL,
    digest text NOT NULL,
    state text NOT NULL CHECK (state IN ('compiled', 'tested', 'published')),
    version integer,
    document text NOT NULL,
    compiled_at timestamptz NOT NULL DEFAULT now(),
    examples_sha256 text,
    examples_passed integer,
    published_by text,
    published_at timestamptz,
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    UNIQUE (deployment, environment, name, version),
    CHECK (state = 'compiled' OR coalesce(examples_passed, 0) > 0),
    CHECK ((state = 'published') = (version IS NOT NULL))
);

CREATE TABLE labdeck.flows (
    deployment text NOT NULL,
    environment text NOT NULL,
    version text NOT NULL,
    document jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (deployment, environment, version)
);
