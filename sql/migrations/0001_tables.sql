CREATE SCHEMA knowledge_lifecycle;

-- One row. `version` is the last migration applied; `ready_version` follows once that version's functions,
-- guards and indexes are all in place. A migration that breaks older daemons raises `oldest_served`.
CREATE TABLE knowledge_lifecycle.schema_version (
    only_row      boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    version       integer NOT NULL,
    ready_version integer NOT NULL,
    oldest_served integer NOT NULL
);
INSERT INTO knowledge_lifecycle.schema_version (version, ready_version, oldest_served) VALUES (0, 0, 1);

-- What `reconciler grant` gave, so that `migrate` can give it again.
CREATE TABLE knowledge_lifecycle.logins (
    login   text NOT NULL,
    job     text NOT NULL CHECK (job IN ('gateway', 'worker', 'operator')),
    user_id uuid CHECK ((job = 'operator') = (user_id IS NOT NULL)),
    PRIMARY KEY (login, job)
);

-- Holds in force; their history is in the audit log. Foreign keys would get in the host's way.
CREATE TABLE knowledge_lifecycle.legal_holds (
    organization_id   uuid NOT NULL,
    knowledge_base_id uuid,
    placed_by         uuid NOT NULL,
    placed_at         timestamptz NOT NULL
);
CREATE UNIQUE INDEX ON knowledge_lifecycle.legal_holds (organization_id) WHERE knowledge_base_id IS NULL;
CREATE UNIQUE INDEX ON knowledge_lifecycle.legal_holds (knowledge_base_id, organization_id);

-- Always empty outside require_current_snapshot(), which explains them.
CREATE TABLE knowledge_lifecycle.snapshot_checks (id uuid PRIMARY KEY);
CREATE TABLE knowledge_lifecycle.snapshot_subjects (
    check_id          uuid PRIMARY KEY REFERENCES knowledge_lifecycle.snapshot_checks ON DELETE CASCADE,
    organization_id   uuid NOT NULL,
    knowledge_base_id uuid NOT NULL
);
