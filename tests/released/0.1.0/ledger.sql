SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA labdeck;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE labdeck.artifacts (
    id text NOT NULL,
    run text NOT NULL,
    attempt integer NOT NULL,
    kind text NOT NULL,
    state text NOT NULL,
    reference text NOT NULL,
    location text NOT NULL,
    key text NOT NULL,
    binding_hash text NOT NULL,
    digest text NOT NULL,
    schema_hash text NOT NULL,
    rows bigint NOT NULL,
    bytes bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    checked_at timestamp with time zone DEFAULT now() NOT NULL,
    claimed_until timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    removed boolean DEFAULT false NOT NULL,
    medium text DEFAULT 'object'::text NOT NULL,
    CONSTRAINT artifacts_kind_check CHECK ((kind = ANY (ARRAY['output'::text, 'quarantine'::text]))),
    CONSTRAINT artifacts_medium_check CHECK ((medium = ANY (ARRAY['object'::text, 'table'::text]))),
    CONSTRAINT artifacts_state_check CHECK ((state = ANY (ARRAY['pending'::text, 'ready'::text, 'failed'::text, 'expired'::text])))
);
CREATE TABLE labdeck.flows (
    deployment text NOT NULL,
    environment text NOT NULL,
    version text NOT NULL,
    document jsonb NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE labdeck.identity (
    id text NOT NULL
);
CREATE TABLE labdeck.migrations (
    name text NOT NULL,
    sha256 text NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE labdeck.plans (
    deployment text NOT NULL,
    environment text NOT NULL,
    name text NOT NULL,
    digest text NOT NULL,
    state text NOT NULL,
    version integer,
    document text NOT NULL,
    compiled_at timestamp with time zone DEFAULT now() NOT NULL,
    examples_sha256 text,
    examples_passed integer,
    published_by text,
    published_at timestamp with time zone,
    id bigint NOT NULL,
    CONSTRAINT plans_check CHECK (((state = 'compiled'::text) OR (COALESCE(examples_passed, 0) > 0))),
    CONSTRAINT plans_check1 CHECK (((state = 'published'::text) = (version IS NOT NULL))),
    CONSTRAINT plans_state_check CHECK ((state = ANY (ARRAY['compiled'::text, 'tested'::text, 'published'::text])))
);
ALTER TABLE labdeck.plans ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME labdeck.plans_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE labdeck.rule_runs (
    id text NOT NULL,
    number bigint NOT NULL,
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
    state text NOT NULL,
    final boolean DEFAULT false NOT NULL,
    attempt integer NOT NULL,
    lease_until timestamp with time zone NOT NULL,
    heartbeat_at timestamp with time zone DEFAULT now() NOT NULL,
    cancel_requested boolean DEFAULT false NOT NULL,
    host text NOT NULL,
    pid integer,
    phase text DEFAULT 'starting'::text NOT NULL,
    rss bigint,
    peak_rss bigint,
    memory_limit bigint,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    finished_at timestamp with time zone,
    failure text,
    message text,
    report jsonb,
    sample json,
    sample_expires_at timestamp with time zone,
    evidence_digest text,
    CONSTRAINT rule_runs_state_check CHECK ((state = ANY (ARRAY['running'::text, 'succeeded'::text, 'failed'::text, 'cancelled'::text, 'commit_unknown'::text])))
);
ALTER TABLE labdeck.rule_runs ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME labdeck.rule_runs_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO labdeck.artifacts VALUES ('cd771bb0326ea0af55c112066d62da7a', '172291c45b308c9f', 1, 'output', 'ready', 'ref-ad1a35aabaaf234a0a92d307635f76471816a6ed', 'rig:/srv/lab/rules-state/artifacts', 'rules/first/cd771bb0326ea0af55c112066d62da7a.parquet', '9a0ec2027333c18695f491b4f3a988a5845e82aee19f4ce6da7be6ad53dc86ec', 'b881746f4bf79d6bb068c41d25e415070fde04188619d5b60d3f56e98c91da3c', 'daa218cffbea7874610345d9e114debf3d343594efa4b98857fbbd2a06f453c3', 198, 3494, '2026-12-31 04:28:18.375817+00', '2027-01-07 04:28:18.375817+00', '2026-12-31 04:28:18.375817+00', '-infinity', false, 'object');
INSERT INTO labdeck.artifacts VALUES ('cd771bb0fe25f838f3d5ddb79bbe6a82', '172291c45b308c9f', 1, 'quarantine', 'ready', 'ref-f76b4f3b655ff901e69bbfb7ade109f1af607869', 'rig:/srv/lab/rules-state/artifacts', 'rules/first/cd771bb0fe25f838f3d5ddb79bbe6a82.parquet', '9a0ec2027333c18695f491b4f3a988a5845e82aee19f4ce6da7be6ad53dc86ec', '306c3430c7a21c4759a0dcfbbecb678e50c04e5425e10f471803c2347668e98a', '8f999a0f5eaf893c4d091fefc300afc0ab07ac51a9a8fc4461ef8e5da511525f', 1, 2688, '2026-12-31 04:28:18.375817+00', '2027-01-07 04:28:18.375817+00', '2026-12-31 04:28:18.375817+00', '-infinity', false, 'object');
INSERT INTO labdeck.artifacts VALUES ('cd771bb01d90cb7173fa94608e4eebad', 'dc12d0ec90f3fddc', 1, 'output', 'ready', 'ref-6b3b492fcc9cd3ae76bcabf7f48b4e08e90ab9fc', 'rig:/srv/lab/rules-state/artifacts', 'rules/first/cd771bb01d90cb7173fa94608e4eebad.parquet', '24836370eb6f1af8cd2868848b5eb7ede8ef0dacf036c5080b211069a205286e', 'd9a8371ad35af715302b1f7df5ad048415de53068caa45cd9e2865ba9d910496', '6fa4014e530b1c672d2e936cb0c0ce3fc64112e3f486795f23dacfadd101e5ee', 8, 1394, '2026-12-31 04:28:18.639823+00', '2027-01-07 04:28:18.639823+00', '2026-12-31 04:28:18.639823+00', '-infinity', false, 'object');
INSERT INTO labdeck.flows VALUES ('labdeck', 'lab', 'c439f423b28dcdc9f49553bb19e241f20115b2c8016a16bc883a61d1acddb839', '{"name": "nightly", "nodes": [{"id": "clean", "plan": "clean-orders", "input": {"dataset": "orders"}, "output": "file", "plan_digest": "3ab7d9379fdb14a7c662c61d9174b982491388683af8f5a0b262656d9f8e201e", "plan_version": 1, "source_digest": "ed3aad74b69d83c903c83872b15b1cf27936a8f0e27baeabb641e9a5a6fe5741"}, {"id": "totals", "plan": "order-totals", "input": {"node": "clean"}, "output": "file", "plan_digest": "6af5b9e18342f789519ba63f46c537b09aca17688d1e9ab112f4d5ea2d77626d", "plan_version": 1, "source_digest": null}]}', '2026-12-31 04:28:17.937001+00');
INSERT INTO labdeck.identity VALUES ('cd771bb0');
INSERT INTO labdeck.migrations VALUES ('0001_plans_and_flows.sql', '3abbe2a78862bcef47a091e66eacb24c06795d9242cc347bab1d66787b5064a6', '2026-12-31 04:28:16.194638+00');
INSERT INTO labdeck.migrations VALUES ('0002_runs_and_artifacts.sql', 'bf1ecabc1893094d8ea446871f7bf3130cc77a720ce7577dff43622e4a9d4154', '2026-12-31 04:28:16.194638+00');
INSERT INTO labdeck.migrations VALUES ('0003_staged_tables.sql', 'bca1005302c30439e8d7387df6ff1f1c96b1a9c5f766d2a5d03a3c0a43731060', '2026-12-31 04:28:16.194638+00');
INSERT INTO labdeck.plans OVERRIDING SYSTEM VALUE VALUES ('labdeck', 'lab', 'clean-orders', '3ab7d9379fdb14a7c662c61d9174b982491388683af8f5a0b262656d9f8e201e', 'published', 1, '{
  "version": 1,
  "name": "clean-orders",
  "input": {
    "dataset": "orders",
    "columns": {
      "id": {"type": "int64", "nullable": false},
      "region": {"type": "int64"},
      "email": {"type": "text"},
      "qty": {"type": "int64"},
      "amount": {"type": "decimal(9,2)"}
    }
  },
  "steps": [
    {"op": "normalize", "column": "email", "apply": ["trim", "lower"]},
    {"op": "filter", "where": {"ne": [{"column": "id"}, 0]}},
    {"op": "lookup", "dataset": "regions", "on": ["region"],
     "columns": {"region": {"type": "int64"}, "country": {"type": "text"}}},
    {"op": "assert", "name": "qty-positive", "check": {"gt": [{"column": "qty"}, 0]},
     "on_fail": "quarantine"},
    {"op": "assert", "name": "region-known", "check": {"not": {"is_null": {"column": "country"}}},
     "on_fail": "reject"},
    {"op": "deduplicate", "keys": ["id"], "keep": "first"},
    {"op": "mask", "column": "email", "policy": "keep_last", "keep": 4}
  ]
}
', '2026-12-31 04:28:16.237458+00', '43621317a7a94a234c70bc6817620c2284b9ab32a7bb9a06a2c5cd947a32a41a', 1, 'ops', '2026-12-31 04:28:17.308332+00', 1);
INSERT INTO labdeck.plans OVERRIDING SYSTEM VALUE VALUES ('labdeck', 'lab', 'order-totals', '6af5b9e18342f789519ba63f46c537b09aca17688d1e9ab112f4d5ea2d77626d', 'published', 1, '{
  "version": 1,
  "name": "order-totals",
  "input": {
    "dataset": "clean-orders",
    "columns": {"country": {"type": "text", "nullable": false}, "amount": {"type": "decimal(9,2)"}}
  },
  "steps": [
    {"op": "aggregate", "by": ["country"],
     "values": {"orders": {"count": "*"}, "total": {"sum": "amount"}}}
  ]
}
', '2026-12-31 04:28:16.956763+00', '5155fca2d89e7042b3f8b34e3785ab137d2f85b7224cf727a625c597fc357b85', 1, 'ops', '2026-12-31 04:28:17.311534+00', 2);
INSERT INTO labdeck.rule_runs OVERRIDING SYSTEM VALUE VALUES ('172291c45b308c9f', 1, 'labdeck', 'lab', 'nightly', 'c439f423b28dcdc9f49553bb19e241f20115b2c8016a16bc883a61d1acddb839', 'clean', 'first', 'clean-orders', 1, '3ab7d9379fdb14a7c662c61d9174b982491388683af8f5a0b262656d9f8e201e', NULL, '9a0ec2027333c18695f491b4f3a988a5845e82aee19f4ce6da7be6ad53dc86ec', 'run 20261231-042817-0868', 'succeeded', true, 1, '2026-12-31 04:28:47.986239+00', '2026-12-31 04:28:17.986239+00', false, 'rig', 5876, 'ended', NULL, 97628160, 1073741824, '2026-12-31 04:28:17.986239+00', '2026-12-31 04:28:18.387038+00', NULL, NULL, '{"rules": [{"name": "not-null:id", "failed": 0, "checked": 200, "on_fail": "quarantine"}, {"name": "qty-positive", "failed": 1, "checked": 200, "on_fail": "quarantine"}, {"name": "region-known", "failed": 0, "checked": 199, "on_fail": "reject"}], "counts": {"input": 200, "output": 198, "filtered": 0, "rejected": 0, "quarantined": 1, "deduplicated": 1}, "backend": "polars", "seconds": {"hashing": 0.004945360999954573, "reading": 0.01917362700010017, "running": 0.013097575000074357, "starting": 0.31921392899994316, "checking keys": 0.01968243699980121}, "findings": ["qty-positive: 1 of 200 rows broke it (first at row 180), quarantined"]}', '[{"row":180,"rules":["qty-positive"],"fields":{"id":"***","region":"***","email":"***","qty":"***","amount":"***"}}]', '2027-01-07 04:28:18.375817+00', 'c56d0d87479ff40a04a63e60b918fba22f8f6740ec90ec73f6963e5ae80c92d6');
INSERT INTO labdeck.rule_runs OVERRIDING SYSTEM VALUE VALUES ('dc12d0ec90f3fddc', 2, 'labdeck', 'lab', 'nightly', 'c439f423b28dcdc9f49553bb19e241f20115b2c8016a16bc883a61d1acddb839', 'totals', 'first', 'order-totals', 1, '6af5b9e18342f789519ba63f46c537b09aca17688d1e9ab112f4d5ea2d77626d', 'ref-ad1a35aabaaf234a0a92d307635f76471816a6ed', '24836370eb6f1af8cd2868848b5eb7ede8ef0dacf036c5080b211069a205286e', 'run 20261231-042817-0868', 'succeeded', true, 1, '2026-12-31 04:28:48.404141+00', '2026-12-31 04:28:18.404141+00', false, 'rig', 5893, 'ended', NULL, 85970944, 1073741824, '2026-12-31 04:28:18.404141+00', '2026-12-31 04:28:18.645416+00', NULL, NULL, '{"rules": [{"name": "not-null:country", "failed": 0, "checked": 198, "on_fail": "quarantine"}], "counts": {"input": 198, "output": 198, "filtered": 0, "rejected": 0, "quarantined": 0, "deduplicated": 0}, "backend": "polars", "seconds": {"hashing": 0.007660260999955426, "reading": 0.0017397100000380306, "running": 0.010148793999860573, "starting": 0.20991634599999998, "checking keys": 0.0003186510000432463}, "findings": []}', NULL, '2027-01-07 04:28:18.639823+00', '64e9656191f0e94ae13f99c25fc89b6c68410500e500b35bce093ab24c045608');
SELECT pg_catalog.setval('labdeck.plans_id_seq', 2, true);
SELECT pg_catalog.setval('labdeck.rule_runs_number_seq', 2, true);
ALTER TABLE ONLY labdeck.artifacts
    ADD CONSTRAINT artifacts_key_key UNIQUE (key);
ALTER TABLE ONLY labdeck.artifacts
    ADD CONSTRAINT artifacts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY labdeck.artifacts
    ADD CONSTRAINT artifacts_reference_key UNIQUE (reference);
ALTER TABLE ONLY labdeck.flows
    ADD CONSTRAINT flows_pkey PRIMARY KEY (deployment, environment, version);
ALTER TABLE ONLY labdeck.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (name);
ALTER TABLE ONLY labdeck.plans
    ADD CONSTRAINT plans_deployment_environment_name_version_key UNIQUE (deployment, environment, name, version);
ALTER TABLE ONLY labdeck.plans
    ADD CONSTRAINT plans_pkey PRIMARY KEY (id);
ALTER TABLE ONLY labdeck.rule_runs
    ADD CONSTRAINT rule_runs_deployment_environment_flow_correlation_node_key UNIQUE (deployment, environment, flow, correlation, node);
ALTER TABLE ONLY labdeck.rule_runs
    ADD CONSTRAINT rule_runs_number_key UNIQUE (number);
ALTER TABLE ONLY labdeck.rule_runs
    ADD CONSTRAINT rule_runs_pkey PRIMARY KEY (id);
CREATE INDEX artifacts_checked_at_idx ON labdeck.artifacts USING btree (checked_at) WHERE (NOT removed);
CREATE INDEX artifacts_run_idx ON labdeck.artifacts USING btree (run);
CREATE UNIQUE INDEX one_live_artifact ON labdeck.artifacts USING btree (run, kind) WHERE (state = ANY (ARRAY['pending'::text, 'ready'::text]));
CREATE INDEX rule_runs_lease_until_idx ON labdeck.rule_runs USING btree (lease_until) WHERE (state = ANY (ARRAY['running'::text, 'commit_unknown'::text]));
CREATE INDEX rule_runs_sample_expires_at_idx ON labdeck.rule_runs USING btree (sample_expires_at) WHERE (sample IS NOT NULL);
ALTER TABLE ONLY labdeck.artifacts
    ADD CONSTRAINT artifacts_run_fkey FOREIGN KEY (run) REFERENCES labdeck.rule_runs(id);
