-- Nodease's tables in the schema knowledge_lifecycle, as the migrations leave them.
-- `make tables` writes this file, and nothing installs it. The files in sql/migrations/ explain the columns.

CREATE TABLE cleanup_deletes (
    event           uuid NOT NULL,
    organization_id uuid NOT NULL,
    target          uuid NOT NULL,
    at              timestamptz NOT NULL,
    documents       bigint NOT NULL,
    counted         boolean NOT NULL DEFAULT true,
    state           text NOT NULL DEFAULT 'waiting',
    version         uuid,
    ownerless_in    uuid,
    before          jsonb,
    requested_by    uuid,
    run             bigint,
    files_seen_at   timestamptz,
    PRIMARY KEY (event),
    CHECK (state = ANY (ARRAY['waiting', 'started', 'undone', 'unrecorded']))
);
CREATE INDEX cleanup_deletes_organization_id_at_idx ON cleanup_deletes (organization_id, at) WHERE counted;
CREATE INDEX cleanup_deletes_ownerless_in_idx ON cleanup_deletes (ownerless_in) WHERE ownerless_in IS NOT NULL;
CREATE INDEX cleanup_deletes_target_idx ON cleanup_deletes (target);
CREATE INDEX cleanup_deletes_version_idx ON cleanup_deletes (version) WHERE version IS NOT NULL;
ALTER TABLE cleanup_deletes SET (fillfactor=50);

CREATE TABLE cleanup_journal (
    only_row    boolean NOT NULL DEFAULT true,
    journal     uuid,
    checked     text COLLATE "C" NOT NULL DEFAULT '',
    newest      text COLLATE "C" NOT NULL DEFAULT '',
    lost        bigint NOT NULL DEFAULT 0,
    fault       text,
    incarnation text,
    PRIMARY KEY (only_row),
    CHECK (only_row)
);

CREATE TABLE cleanup_journal_entries (
    id              bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
    organization_id uuid,
    event           uuid,
    line            text NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX cleanup_journal_entries_event_idx ON cleanup_journal_entries (event);

CREATE TABLE cleanup_journal_segments (
    name    text COLLATE "C" NOT NULL,
    entries bigint[],
    size    integer,
    PRIMARY KEY (name)
);
CREATE INDEX cleanup_journal_segments_name_idx ON cleanup_journal_segments (name) WHERE entries IS NOT NULL;

CREATE TABLE legal_holds (
    organization_id   uuid NOT NULL,
    knowledge_base_id uuid,
    placed_by         uuid NOT NULL,
    placed_at         timestamptz NOT NULL,
    name              text NOT NULL DEFAULT '',
    stops_cleanup     boolean NOT NULL DEFAULT false
);
CREATE UNIQUE INDEX legal_holds_knowledge_base_id_organization_id_name_idx ON legal_holds (knowledge_base_id, organization_id, name);
CREATE INDEX legal_holds_organization_id_idx ON legal_holds (organization_id) WHERE stops_cleanup;
CREATE UNIQUE INDEX legal_holds_organization_id_name_idx ON legal_holds (organization_id, name) WHERE knowledge_base_id IS NULL;
ALTER TABLE legal_holds REPLICA IDENTITY FULL;

CREATE TABLE logins (
    login   text NOT NULL,
    job     text NOT NULL,
    user_id uuid,
    PRIMARY KEY (login, job),
    CHECK ((job = 'operator') = (user_id IS NOT NULL)),
    CHECK (job = ANY (ARRAY['gateway', 'worker', 'operator']))
);

CREATE TABLE snapshot_checks (
    id uuid NOT NULL,
    PRIMARY KEY (id)
);

CREATE TABLE snapshot_subjects (
    check_id          uuid NOT NULL,
    organization_id   uuid NOT NULL,
    knowledge_base_id uuid NOT NULL,
    PRIMARY KEY (check_id),
    FOREIGN KEY (check_id) REFERENCES snapshot_checks(id) ON DELETE CASCADE
);
