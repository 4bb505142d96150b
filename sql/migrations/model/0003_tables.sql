-- One row: the model's file, and when the next scan for mentions may start.
CREATE TABLE knowledge_lifecycle.declared_model (
    only_row        boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    source          text NOT NULL,
    min_age_seconds float8 NOT NULL,
    next_scan_at    timestamptz NOT NULL DEFAULT '-infinity',
    -- The SQLSTATE of the last scan, if that failed.
    scan_failure    text
);

-- `migrate` derives the next two tables from the file. reconciler/model/ explains the SQL that they hold.
CREATE TABLE knowledge_lifecycle.model_tables (
    name        text PRIMARY KEY,
    declared    boolean NOT NULL,
    has_tenant  boolean NOT NULL,
    columns     name[] NOT NULL,
    privileges  text[] NOT NULL,
    -- Each partition needs them too.
    triggers    name[] NOT NULL,
    -- For following a column that is renamed: the table's oid, and its columns by their numbers.
    relation    oid NOT NULL,
    all_columns name[] NOT NULL,
    on_delete   text,
    on_update   text
);

CREATE TABLE knowledge_lifecycle.model_rules (
    id       text PRIMARY KEY,
    source   text NOT NULL,
    -- Of a `files` rule.
    store    text,
    keep     text[],
    locator  text,
    -- Of a `rows` rule.
    target   text,
    claim    text,
    matches  text,
    owned    text,
    linked   text,
    tenant   text,
    key      text,
    has_key  text,
    mentions text,
    guards   text[]
);

-- One for each statement and tenant. The empty tenant stands for none.
CREATE TABLE knowledge_lifecycle.cleanup_events (
    id               uuid PRIMARY KEY,
    organization_id  text COLLATE "C" NOT NULL,
    event_type       text NOT NULL DEFAULT 'rows.purge',
    source           text NOT NULL,
    -- How many rows of `source` the statement released, and how many items it captured.
    rows             bigint NOT NULL,
    items            bigint NOT NULL,
    actor            name NOT NULL DEFAULT session_user,
    -- One of statement, truncate, chain, last_mention and sweep. Each delete would pay for compiling a constraint.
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
    safe_metadata    jsonb NOT NULL DEFAULT '{}',
    created_at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    updated_at       timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON knowledge_lifecycle.cleanup_events (status) WHERE status IN ('leased', 'retry_scheduled', 'dead_lettered');
CREATE INDEX ON knowledge_lifecycle.cleanup_events (source) WHERE needs_approval;

-- One item for each released row and rule: what the rule's templates rendered. It goes when its cleanup ends.
CREATE TABLE knowledge_lifecycle.captured_items (
    event    uuid NOT NULL,
    number   bigint NOT NULL,
    rule     text NOT NULL,
    rendered text[] NOT NULL,
    -- An item that is held back keeps what it names, and is found by this. It is only computed while something can
    -- hold items back, to spare the application's deletes the cost.
    key      uuid,
    PRIMARY KEY (event, number)
);
CREATE INDEX ON knowledge_lifecycle.captured_items (key) WHERE key IS NOT NULL;

-- The rows that an item would delete unless they are mentioned. `mentioned` is NULL until a scan has answered.
CREATE TABLE knowledge_lifecycle.mention_questions (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    event       uuid NOT NULL,
    number      bigint NOT NULL,
    rule        text NOT NULL,
    key         text NOT NULL,
    key_hash    uuid NOT NULL,
    mentioned   boolean,
    answered_at timestamptz,
    UNIQUE (event, number, key_hash)
);
CREATE INDEX ON knowledge_lifecycle.mention_questions (rule, id) WHERE mentioned IS NULL;

-- Rows that only a mention keeps.
CREATE TABLE knowledge_lifecycle.remembered (
    rule       text NOT NULL,
    key        text NOT NULL,
    key_hash   uuid NOT NULL,
    rendered   text[] NOT NULL,
    tenant     text NOT NULL,
    checked_at timestamptz NOT NULL,
    PRIMARY KEY (rule, key_hash)
);
CREATE INDEX ON knowledge_lifecycle.remembered (rule, checked_at);

-- A hold on the empty tenant covers everything.
CREATE TABLE knowledge_lifecycle.cleanup_holds (
    tenant    text COLLATE "C" NOT NULL,
    name      text NOT NULL DEFAULT '',
    placed_by name NOT NULL DEFAULT session_user,
    placed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant, name)
);

-- An operator's login stands for itself here, and for no user.
ALTER TABLE knowledge_lifecycle.logins DROP CONSTRAINT logins_check;

-- What one transaction did for an item. `state` is NULL if the item is done, or else 'more' or the reason why it stays.
CREATE TYPE knowledge_lifecycle.item_result AS (event uuid, number bigint, state text, counts jsonb);
