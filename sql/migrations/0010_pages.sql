-- Every step reads this table first, so the lock waits out the steps in flight.
LOCK knowledge_lifecycle.schema_version;
UPDATE knowledge_lifecycle.schema_version SET oldest_served = 10;

-- The short form of the usual records in cleanup_proofs, which say that something is gone and lead nowhere further.
-- A page has what the records of one event in one transaction have in common.
CREATE TABLE knowledge_lifecycle.proof_pages (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    requested_at timestamptz NOT NULL,
    claimed_at   timestamptz NOT NULL,
    at           timestamptz NOT NULL DEFAULT statement_timestamp(),
    event        uuid NOT NULL,
    erased       boolean NOT NULL,
    kind         text NOT NULL,
    cause        text NOT NULL,
    organization text COLLATE "C" NOT NULL,
    actor        text
);
CREATE INDEX ON knowledge_lifecycle.proof_pages (organization);
CREATE INDEX ON knowledge_lifecycle.proof_pages (at);

-- One line stands for up to two records of its subject: that `object` was deleted or was `missing`, and that the rows
-- which `found` stands for are gone, `rows` of them in this transaction.
CREATE TABLE knowledge_lifecycle.proof_lines (
    page    bigint NOT NULL,
    subject uuid,
    object  uuid,
    found   uuid,
    rows    integer NOT NULL,
    missing boolean
);
ALTER TABLE knowledge_lifecycle.proof_lines REPLICA IDENTITY FULL;
CREATE INDEX ON knowledge_lifecycle.proof_lines (page);
-- An index of 8-byte hashes is a good quarter smaller than one of the ids themselves.
CREATE INDEX ON knowledge_lifecycle.proof_lines (uuid_hash_extended(subject, 0));
CREATE INDEX ON knowledge_lifecycle.proof_lines (uuid_hash_extended(object, 0)) WHERE object IS NOT NULL;
CREATE INDEX ON knowledge_lifecycle.proof_lines (uuid_hash_extended(found, 0)) WHERE found IS NOT NULL;
