-- Every step reads this table first, so the lock waits out the steps in flight.
LOCK knowledge_lifecycle.schema_version;
UPDATE knowledge_lifecycle.schema_version SET oldest_served = 11;

-- ==== What was kept

-- A model has had this table for rows that a mention keeps. Now it has all that was kept, on every host.
CREATE TABLE IF NOT EXISTS knowledge_lifecycle.remembered (
    rule       text NOT NULL,
    -- The key of a row that a mention keeps, or NULL.
    key        text,
    -- The hash of that key, of a rule's values, or an object's fingerprint.
    key_hash   uuid NOT NULL,
    rendered   text[] NOT NULL,
    tenant     text NOT NULL,
    checked_at timestamptz NOT NULL,
    PRIMARY KEY (rule, key_hash)
);
-- `keepers` is what keepers_of() gave for an object. `event` is for a host whose events cannot hold a locator.
ALTER TABLE knowledge_lifecycle.remembered
    ALTER key DROP NOT NULL, ALTER checked_at SET DEFAULT now(),
    ADD since timestamptz NOT NULL DEFAULT now(), ADD keepers uuid, ADD event uuid,
    ALTER key SET STATISTICS 0, ALTER rendered SET STATISTICS 0, ALTER tenant SET STATISTICS 0;
DROP INDEX IF EXISTS knowledge_lifecycle.remembered_rule_checked_at_idx;
CREATE INDEX remembered_mentions ON knowledge_lifecycle.remembered (rule, checked_at) WHERE key IS NOT NULL;
CREATE INDEX remembered_others ON knowledge_lifecycle.remembered (checked_at) WHERE key IS NULL;
CREATE INDEX ON knowledge_lifecycle.remembered (key_hash);

-- ==== What the stores have shown

-- When a look-up first met an object that its store dates by the start of its upload. `object` is a hash.
CREATE TABLE knowledge_lifecycle.first_sights (
    object uuid PRIMARY KEY,
    at     timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON knowledge_lifecycle.first_sights (at);

CREATE INDEX cleanup_proofs_never_seen ON knowledge_lifecycle.cleanup_proofs (object) WHERE outcome = 'never_seen';
