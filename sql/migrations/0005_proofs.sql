-- What one transaction did for one item. A proof is the sum of such records, which cleanup only ever adds.
CREATE TABLE knowledge_lifecycle.cleanup_proofs (
    requested_at   timestamptz NOT NULL,
    -- When its event was last claimed or had progressed. What was requested after that, it cannot vouch for.
    claimed_at     timestamptz NOT NULL,
    at             timestamptz NOT NULL DEFAULT statement_timestamp(),
    -- How many dependent rows went.
    rows           bigint NOT NULL DEFAULT 0,
    -- A document's or KB's id, or the hash of a row's table and key.
    subject        uuid,
    knowledge_base uuid,
    event          uuid,
    -- A hash that stands for the item's object or, with a model, for the rows that its rule finds.
    object         uuid,
    -- Whether the subject's own row is gone.
    erased         boolean NOT NULL,
    kind           text NOT NULL,
    -- What led to it: a delete of the subject itself ('request'), of its 'knowledge_base', or a model's cause.
    cause          text NOT NULL,
    organization   text COLLATE "C" NOT NULL,
    actor          text,
    -- What became of `object`, if that was decided in this transaction.
    outcome        text,
    -- The subjects whose own records belong to this proof too.
    children       uuid[]
);
ALTER TABLE knowledge_lifecycle.cleanup_proofs REPLICA IDENTITY FULL;
CREATE INDEX ON knowledge_lifecycle.cleanup_proofs (subject);
CREATE INDEX ON knowledge_lifecycle.cleanup_proofs (organization, knowledge_base);
-- The predicates are the bodies of is_removal(), is_spared() and can_expire().
CREATE INDEX cleanup_proofs_removals ON knowledge_lifecycle.cleanup_proofs (object, claimed_at)
    WHERE outcome IN ('deleted', 'missing', 'version_kept', 'rows_gone');
CREATE INDEX cleanup_proofs_spared ON knowledge_lifecycle.cleanup_proofs (object)
    WHERE outcome IN ('shared', 'linked', 'mentioned', 'still_owned');
CREATE INDEX cleanup_proofs_expiry ON knowledge_lifecycle.cleanup_proofs (at)
    WHERE (outcome IS NULL OR outcome IN ('deleted', 'missing', 'rows_gone', 'keep')) IS TRUE;
CREATE INDEX cleanup_proofs_chains ON knowledge_lifecycle.cleanup_proofs (object) WHERE children IS NOT NULL AND rows > 0;

-- One row: when proofs began, and the time of the newest record that has expired.
CREATE TABLE knowledge_lifecycle.cleanup_proof_period (
    only_row      boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    since         timestamptz NOT NULL DEFAULT clock_timestamp(),
    expired_until timestamptz
);
INSERT INTO knowledge_lifecycle.cleanup_proof_period DEFAULT VALUES;

-- Every step reads this table first, so the lock waits out those that would delete rows without a record.
LOCK knowledge_lifecycle.schema_version;

-- NULL keeps them for good.
ALTER TABLE knowledge_lifecycle.cleanup_policy ADD keep_proofs interval CHECK (keep_proofs > '0');

-- Their parameters or results change.
DROP ROUTINE IF EXISTS
    knowledge_lifecycle.complete, knowledge_lifecycle.run_complete, knowledge_lifecycle.run_complete_as_owner,
    knowledge_lifecycle.rehearse, knowledge_lifecycle.run_rehearse, knowledge_lifecycle.run_rehearse_as_owner,
    knowledge_lifecycle.host_purge, knowledge_lifecycle.purge_targets, knowledge_lifecycle.purge_documents,
    knowledge_lifecycle.purge_rows, knowledge_lifecycle.delete_rows;
