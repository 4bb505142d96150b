UPDATE knowledge_lifecycle.cleanup_policy SET grace = '24 hours', derived = '5 minutes'
WHERE grace = '0' AND NOT EXISTS (
    SELECT FROM knowledge_lifecycle.cleanup_history h WHERE h.action = 'policy.set' AND h.details ? 'grace_seconds');

-- `revision` names the compiled model, and `carried_over` the one that pending work has been brought up to.
ALTER TABLE knowledge_lifecycle.declared_model ADD revision text, ADD carried_over text;

--   identity    the name under which rules and proofs know the table, which a rename does not change
--   identities  the same for each column that has been renamed
--   assumed     what catalog_facts() gave when the rules were compiled, and `indexed` the columns that it asks about
--   for_parts   the triggers and indexes that each partition gets
ALTER TABLE knowledge_lifecycle.model_tables
    ADD identity text, ADD identities jsonb, ADD assumed jsonb, ADD indexed jsonb, ADD for_parts jsonb;
UPDATE knowledge_lifecycle.model_tables SET identity = name, identities = '{}';

-- `lost_link` says why the row `t` must wait for a link that was deleted, and may be restored.
ALTER TABLE knowledge_lifecycle.model_rules ADD derived boolean, ADD lost_link text;

-- How an item `c` that was captured under `rule` is rendered for its `successor`, which may be the same rule.
CREATE TABLE knowledge_lifecycle.model_edits (rule text PRIMARY KEY, successor text NOT NULL, rendered text NOT NULL);

--   revision     of the model that its items were rendered for
--   early        whether its derived items have yet to be carried out for the first time
--   provisional  for a row that was captured by itself, a hash by which its statement's own capture can replace it
ALTER TABLE knowledge_lifecycle.cleanup_events ADD revision text, ADD early boolean NOT NULL DEFAULT false, ADD provisional uuid;
CREATE INDEX ON knowledge_lifecycle.cleanup_events (provisional) WHERE provisional IS NOT NULL;

-- `fields` has the values that the table's rules read, so that an edited rule can render them anew.
ALTER TABLE knowledge_lifecycle.captured_items ADD fields jsonb, ADD done_early boolean NOT NULL DEFAULT false;

-- The derived rows that went while their owner could still come back.
CREATE TABLE knowledge_lifecycle.derived_removals (
    rule     text NOT NULL,
    key      uuid NOT NULL,
    rendered text[] NOT NULL,
    subject  uuid,
    PRIMARY KEY (rule, key)
);

-- A link or a mention that the application has deleted. It still counts for as long as a barrier would hold its row
-- back. `place` stands for its column. A link has the hash of its `key`, and a mention its `text`.
CREATE TABLE knowledge_lifecycle.lost_references (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at     timestamptz NOT NULL DEFAULT now(),
    tenant text COLLATE "C" NOT NULL,
    place  text NOT NULL,
    key    uuid,
    text   text
);
CREATE INDEX ON knowledge_lifecycle.lost_references (key) WHERE key IS NOT NULL;
CREATE INDEX ON knowledge_lifecycle.lost_references (at);

-- One row: what the look for references needs to know of the model, and how the last one went.
CREATE TABLE knowledge_lifecycle.model_review (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    plan        jsonb,
    -- What catalog_stamp() gave when it began, and when that was first seen to change.
    stamp       text,
    changed_at  timestamptz,
    reviewed_at timestamptz,
    due_at      timestamptz NOT NULL DEFAULT '-infinity',
    -- Its SQLSTATE, if it failed.
    failure     text,
    -- The tables that it could not read.
    unread      text[] NOT NULL DEFAULT '{}',
    -- Whether what the next one finds was there before evidence could hold a rule back.
    inherits    boolean NOT NULL
);
INSERT INTO knowledge_lifecycle.model_review (inherits) SELECT EXISTS (SELECT FROM knowledge_lifecycle.declared_model);

-- What the model has not answered. It holds its rule back unless it is `inherited`.
CREATE TABLE knowledge_lifecycle.model_evidence (
    rule      text NOT NULL,
    entry     text NOT NULL,
    finding   jsonb NOT NULL,
    inherited boolean NOT NULL,
    PRIMARY KEY (rule, entry)
);

-- Their results change.
DROP ROUTINE IF EXISTS knowledge_lifecycle.model_status;
