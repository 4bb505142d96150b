-- The tables of every installation in the schema knowledge_lifecycle, as the migrations leave them.
-- `make tables` writes this file, and nothing installs it. The files in sql/migrations/ explain the columns.

CREATE TABLE cleanup_brakes (
    organization text COLLATE "C" NOT NULL,
    since        timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (organization)
);

CREATE TABLE cleanup_history (
    id           bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
    at           timestamptz NOT NULL DEFAULT clock_timestamp(),
    login        name NOT NULL DEFAULT SESSION_USER,
    action       text NOT NULL,
    organization text,
    event        uuid,
    details      jsonb NOT NULL DEFAULT '{}'::jsonb,
    PRIMARY KEY (id)
);
CREATE INDEX cleanup_history_event_idx ON cleanup_history (event) WHERE event IS NOT NULL;

CREATE TABLE cleanup_pauses (
    organization text COLLATE "C" NOT NULL,
    login        name NOT NULL DEFAULT SESSION_USER,
    since        timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (organization)
);

CREATE TABLE cleanup_policy (
    only_row    boolean NOT NULL DEFAULT true,
    grace       interval NOT NULL DEFAULT '00:00:00'::interval,
    brake       bigint,
    keep_proofs interval,
    derived     interval NOT NULL DEFAULT '00:00:00'::interval,
    PRIMARY KEY (only_row),
    CHECK (brake >= 0),
    CHECK (derived >= '00:00:00'::interval AND derived <= grace),
    CHECK (grace >= '00:00:00'::interval),
    CHECK (keep_proofs > '00:00:00'::interval),
    CHECK (only_row)
);

CREATE TABLE cleanup_proof_period (
    only_row      boolean NOT NULL DEFAULT true,
    since         timestamptz NOT NULL DEFAULT clock_timestamp(),
    expired_until timestamptz,
    PRIMARY KEY (only_row),
    CHECK (only_row)
);

CREATE TABLE cleanup_proofs (
    requested_at   timestamptz NOT NULL,
    claimed_at     timestamptz NOT NULL,
    at             timestamptz NOT NULL DEFAULT statement_timestamp(),
    rows           bigint NOT NULL DEFAULT 0,
    subject        uuid,
    knowledge_base uuid,
    event          uuid,
    object         uuid,
    erased         boolean NOT NULL,
    kind           text NOT NULL,
    cause          text NOT NULL,
    organization   text COLLATE "C" NOT NULL,
    actor          text,
    outcome        text,
    children       uuid[]
);
CREATE INDEX cleanup_proofs_chains ON cleanup_proofs (object) WHERE children IS NOT NULL AND rows > 0;
CREATE INDEX cleanup_proofs_expiry ON cleanup_proofs (at) WHERE (outcome IS NULL OR (outcome = ANY (ARRAY['deleted', 'missing', 'rows_gone', 'keep']))) IS TRUE;
CREATE INDEX cleanup_proofs_never_seen ON cleanup_proofs (object) WHERE outcome = 'never_seen';
CREATE INDEX cleanup_proofs_organization_knowledge_base_idx ON cleanup_proofs (organization, knowledge_base);
CREATE INDEX cleanup_proofs_removals ON cleanup_proofs (object, claimed_at) WHERE outcome = ANY (ARRAY['deleted', 'missing', 'version_kept', 'rows_gone']);
CREATE INDEX cleanup_proofs_spared ON cleanup_proofs (object) WHERE outcome = ANY (ARRAY['shared', 'linked', 'mentioned', 'still_owned']);
CREATE INDEX cleanup_proofs_subject_idx ON cleanup_proofs (subject);
ALTER TABLE cleanup_proofs REPLICA IDENTITY FULL;

CREATE TABLE first_sights (
    object uuid NOT NULL,
    at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (object)
);
CREATE INDEX first_sights_at_idx ON first_sights (at);

CREATE TABLE installation (
    only_row   boolean NOT NULL DEFAULT true,
    id         uuid NOT NULL,
    original   text,
    adopted_at timestamptz,
    PRIMARY KEY (only_row),
    CHECK (only_row)
);

CREATE TABLE installed_definitions (
    kind        text NOT NULL,
    relation    text NOT NULL,
    name        text NOT NULL,
    fingerprint text NOT NULL,
    stale       boolean NOT NULL DEFAULT false,
    PRIMARY KEY (kind, relation, name),
    CHECK (kind = ANY (ARRAY['index', 'trigger', 'routine']))
);

CREATE TABLE item_progress (
    event        uuid NOT NULL,
    item         text NOT NULL,
    began        double precision,
    deleted      bigint NOT NULL,
    version_kept bigint NOT NULL,
    kept         bigint NOT NULL,
    keepers      uuid[],
    PRIMARY KEY (event, item)
);

CREATE TABLE marker_tokens (
    number bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
    random uuid NOT NULL DEFAULT gen_random_uuid(),
    at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    run    bigint NOT NULL,
    PRIMARY KEY (number)
);

CREATE TABLE proof_lines (
    page    bigint NOT NULL,
    subject uuid,
    object  uuid,
    found   uuid,
    rows    integer NOT NULL,
    missing boolean
);
CREATE INDEX proof_lines_page_idx ON proof_lines (page);
CREATE INDEX proof_lines_uuid_hash_extended_idx ON proof_lines (uuid_hash_extended(subject, 0::bigint));
CREATE INDEX proof_lines_uuid_hash_extended_idx1 ON proof_lines (uuid_hash_extended(object, 0::bigint)) WHERE object IS NOT NULL;
CREATE INDEX proof_lines_uuid_hash_extended_idx2 ON proof_lines (uuid_hash_extended(found, 0::bigint)) WHERE found IS NOT NULL;
ALTER TABLE proof_lines REPLICA IDENTITY FULL;

CREATE TABLE proof_pages (
    id           bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
    requested_at timestamptz NOT NULL,
    claimed_at   timestamptz NOT NULL,
    at           timestamptz NOT NULL DEFAULT statement_timestamp(),
    event        uuid NOT NULL,
    erased       boolean NOT NULL,
    kind         text NOT NULL,
    cause        text NOT NULL,
    organization text COLLATE "C" NOT NULL,
    actor        text,
    PRIMARY KEY (id)
);
CREATE INDEX proof_pages_at_idx ON proof_pages (at);
CREATE INDEX proof_pages_organization_idx ON proof_pages (organization);

CREATE TABLE remembered (
    rule       text NOT NULL,
    key        text,
    key_hash   uuid NOT NULL,
    rendered   text[] NOT NULL,
    tenant     text NOT NULL,
    checked_at timestamptz NOT NULL DEFAULT now(),
    since      timestamptz NOT NULL DEFAULT now(),
    keepers    uuid,
    event      uuid,
    kept_by    uuid[],
    PRIMARY KEY (rule, key_hash)
);
CREATE INDEX remembered_key_hash_idx ON remembered (key_hash);
CREATE INDEX remembered_mentions ON remembered (rule, checked_at) WHERE key IS NOT NULL;
CREATE INDEX remembered_others ON remembered (checked_at) WHERE key IS NULL;

CREATE TABLE schema_version (
    only_row      boolean NOT NULL DEFAULT true,
    version       integer NOT NULL,
    ready_version integer NOT NULL,
    oldest_served integer NOT NULL,
    PRIMARY KEY (only_row),
    CHECK (only_row)
);

CREATE TABLE store_owners (
    name    text NOT NULL,
    address text NOT NULL,
    store   text,
    owner   text,
    run     bigint NOT NULL,
    PRIMARY KEY (name)
);

CREATE TABLE trusted_stores (
    name text NOT NULL,
    PRIMARY KEY (name)
);
