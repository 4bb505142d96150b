-- A model's tables in the schema knowledge_lifecycle, as the migrations leave them.
-- `make tables` writes this file, and nothing installs it. The files in sql/migrations/ explain the columns.

CREATE DOMAIN gone_column AS text;

CREATE TABLE capture_gaps (
    id          uuid NOT NULL DEFAULT gen_random_uuid(),
    source      text NOT NULL,
    name        text NOT NULL,
    kind        text NOT NULL,
    first_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    last_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    accepted_at timestamptz,
    accepted_by text,
    PRIMARY KEY (id)
);

CREATE TABLE captured_items (
    event      uuid NOT NULL,
    number     bigint NOT NULL,
    rule       text NOT NULL,
    rendered   text[] NOT NULL,
    key        uuid,
    subject    uuid,
    fields     jsonb,
    done_early boolean NOT NULL DEFAULT false,
    only_keeps text,
    PRIMARY KEY (event, number)
);
CREATE INDEX captured_items_key_idx ON captured_items (key) WHERE key IS NOT NULL;

CREATE TABLE captures (
    at          timestamptz NOT NULL DEFAULT clock_timestamp(),
    statement   uuid NOT NULL,
    provisional uuid,
    page        integer NOT NULL,
    rows        integer NOT NULL,
    erases      boolean NOT NULL,
    source      text NOT NULL,
    cause       text NOT NULL,
    actor       text NOT NULL DEFAULT SESSION_USER,
    fields      text[] NOT NULL,
    cells       text[] NOT NULL
);
ALTER TABLE captures REPLICA IDENTITY FULL;

CREATE TABLE chain_tenants (
    event  uuid NOT NULL,
    tenant text NOT NULL,
    PRIMARY KEY (event, tenant)
);

CREATE TABLE cleanup_events (
    id               uuid NOT NULL,
    organization_id  text COLLATE "C" NOT NULL,
    event_type       text NOT NULL DEFAULT 'rows.purge',
    source           text NOT NULL,
    rows             bigint NOT NULL,
    items            bigint NOT NULL,
    actor            name NOT NULL DEFAULT SESSION_USER,
    cause            text NOT NULL,
    needs_approval   boolean NOT NULL DEFAULT false,
    status           text NOT NULL DEFAULT 'pending',
    owner_token      text,
    fencing_token    text,
    lease_expires_at timestamptz,
    attempt_count    integer NOT NULL DEFAULT 0,
    max_attempts     integer NOT NULL DEFAULT 5,
    next_retry_at    timestamptz,
    retryable        boolean NOT NULL DEFAULT true,
    safe_reason_code text,
    dead_lettered_at timestamptz,
    safe_metadata    jsonb NOT NULL DEFAULT '{}'::jsonb,
    created_at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    updated_at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    approved         boolean NOT NULL DEFAULT false,
    erases           boolean NOT NULL DEFAULT false,
    revision         text,
    early            boolean NOT NULL DEFAULT false,
    waited           interval NOT NULL DEFAULT '00:00:00'::interval,
    links_end        timestamptz,
    PRIMARY KEY (id)
);
CREATE INDEX cleanup_events_organization_id_created_at_idx ON cleanup_events (organization_id, created_at) WHERE NOT approved AND cause <> 'chain';
CREATE INDEX cleanup_events_source_idx ON cleanup_events (source) WHERE needs_approval;
CREATE INDEX cleanup_events_status_idx ON cleanup_events (status) WHERE status = ANY (ARRAY['leased', 'retry_scheduled', 'dead_lettered']);

CREATE TABLE cleanup_holds (
    tenant    text COLLATE "C" NOT NULL,
    name      text NOT NULL DEFAULT '',
    placed_by name NOT NULL DEFAULT SESSION_USER,
    placed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant, name)
);

CREATE TABLE declared_model (
    only_row        boolean NOT NULL DEFAULT true,
    source          text NOT NULL,
    min_age_seconds double precision NOT NULL,
    next_scan_at    timestamptz NOT NULL DEFAULT '-infinity'::timestamptz,
    scan_failure    text,
    revision        text,
    carried_over    text,
    forgotten       bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (only_row),
    CHECK (only_row)
);

CREATE TYPE deletion AS (
    deleted  integer[],
    ahead    integer[],
    subjects text[],
    refused  integer[],
    first    integer,
    staying  jsonb
);

CREATE TABLE derived_removals (
    rule     text NOT NULL,
    key      uuid NOT NULL,
    rendered text[] NOT NULL,
    subject  uuid,
    PRIMARY KEY (rule, key)
);

CREATE TYPE item_result AS (
    event    uuid,
    number   bigint,
    state    text,
    counts   jsonb,
    children uuid[],
    outcome  text,
    rule     text,
    key      uuid,
    subject  uuid,
    rendered text[],
    object   uuid
);

CREATE TABLE logins (
    login   text NOT NULL,
    job     text NOT NULL,
    user_id uuid,
    PRIMARY KEY (login, job),
    CHECK (job = ANY (ARRAY['gateway', 'worker', 'operator']))
);

CREATE TABLE lost_references (
    id     bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
    at     timestamptz NOT NULL DEFAULT now(),
    tenant text COLLATE "C" NOT NULL,
    place  text NOT NULL,
    key    uuid,
    text   text,
    PRIMARY KEY (id)
);
CREATE INDEX lost_references_at_idx ON lost_references (at);
CREATE INDEX lost_references_key_idx ON lost_references (key) WHERE key IS NOT NULL;

CREATE TABLE mention_questions (
    id          bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
    event       uuid NOT NULL,
    number      bigint NOT NULL,
    rule        text NOT NULL,
    key         text NOT NULL,
    key_hash    uuid NOT NULL,
    mentioned   boolean,
    answered_at timestamptz,
    of_child    boolean NOT NULL DEFAULT false,
    PRIMARY KEY (id),
    UNIQUE (event, number, key_hash)
);
CREATE INDEX mention_questions_rule_id_idx ON mention_questions (rule, id) WHERE mentioned IS NULL;

CREATE TABLE model_edits (
    rule      text NOT NULL,
    successor text NOT NULL,
    rendered  text NOT NULL,
    deleter   text,
    PRIMARY KEY (rule)
);

CREATE TABLE model_evidence (
    rule      text NOT NULL,
    entry     text NOT NULL,
    finding   jsonb NOT NULL,
    inherited boolean NOT NULL,
    PRIMARY KEY (rule, entry)
);

CREATE TABLE model_review (
    only_row    boolean NOT NULL DEFAULT true,
    plan        jsonb,
    stamp       text,
    changed_at  timestamptz,
    reviewed_at timestamptz,
    due_at      timestamptz NOT NULL DEFAULT '-infinity'::timestamptz,
    failure     text,
    unread      text[] NOT NULL DEFAULT '{}'::text[],
    inherits    boolean NOT NULL,
    PRIMARY KEY (only_row),
    CHECK (only_row)
);

CREATE TABLE model_rules (
    id        text NOT NULL,
    source    text NOT NULL,
    store     text,
    keep      text[],
    locator   text,
    target    text,
    claim     text,
    matches   text,
    owned     text,
    linked    text,
    tenant    text,
    key       text,
    has_key   text,
    mentions  text,
    guards    text[],
    derived   boolean,
    lost_link text,
    values_of text,
    by_key    text,
    by_tenant text,
    optional  boolean,
    applies   text NOT NULL DEFAULT 'true',
    ending    text,
    in_ranges text,
    sample    text,
    key_hash  text,
    link_keys text,
    renders   text,
    owners    text,
    links     text,
    pairs     jsonb,
    turn      integer,
    kind      text,
    records   jsonb,
    PRIMARY KEY (id)
);

CREATE TABLE model_stores (
    name     text NOT NULL,
    kind     text NOT NULL,
    rules    text[] NOT NULL,
    identity text NOT NULL,
    address  text,
    PRIMARY KEY (name, kind)
);

CREATE TABLE model_tables (
    name        text NOT NULL,
    declared    boolean NOT NULL,
    has_tenant  boolean NOT NULL,
    columns     name[] NOT NULL,
    privileges  text[] NOT NULL,
    triggers    name[] NOT NULL,
    relation    oid NOT NULL,
    all_columns name[] NOT NULL,
    on_delete   text,
    on_update   text,
    key         name,
    rendered    text,
    of_tenant   text,
    identity    text,
    identities  jsonb,
    assumed     jsonb,
    indexed     jsonb,
    for_parts   jsonb,
    intake      jsonb,
    live        text NOT NULL DEFAULT 'true',
    grace       interval,
    places      text[],
    PRIMARY KEY (name)
);

CREATE TYPE relative AS (
    place     integer,
    node      text,
    relation  oid,
    tuple     tid,
    holds     text,
    role      text,
    member_of text,
    rule      text,
    standing  text,
    question  text
);

CREATE TABLE second_runs (
    id       bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
    since    timestamptz NOT NULL DEFAULT now(),
    subject  uuid,
    rule     text NOT NULL,
    rendered text[] NOT NULL,
    tenant   text NOT NULL,
    origin   uuid,
    PRIMARY KEY (id)
);
CREATE INDEX second_runs_origin_idx ON second_runs (origin) WHERE origin IS NOT NULL;
CREATE INDEX second_runs_since_idx ON second_runs (since);

CREATE TABLE seen_rules (
    rule  text NOT NULL,
    store uuid NOT NULL,
    PRIMARY KEY (rule, store)
);

CREATE TABLE store_addresses (
    address  text NOT NULL,
    identity text NOT NULL,
    PRIMARY KEY (address)
);

CREATE TABLE unseen_objects (
    id      bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
    rule    text NOT NULL,
    store   uuid NOT NULL,
    event   uuid NOT NULL,
    subject uuid,
    object  uuid,
    PRIMARY KEY (id)
);
CREATE INDEX unseen_objects_rule_store_idx ON unseen_objects (rule, store);

CREATE TABLE watched_relations (
    source    text NOT NULL,
    is_root   boolean NOT NULL,
    name      text NOT NULL,
    relation  oid,
    epoch     text NOT NULL,
    triggers  jsonb,
    attached  text,
    filenode  oid,
    rewritten boolean,
    PRIMARY KEY (source, is_root, name)
);
