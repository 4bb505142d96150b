-- Stores in which one of the host's objects has been seen. A name is a hash of the store's address.
CREATE TABLE knowledge_lifecycle.trusted_stores (name text PRIMARY KEY);

-- It has no primary key, and a publication of all tables refuses deletes from a table without an identity.
ALTER TABLE knowledge_lifecycle.legal_holds REPLICA IDENTITY FULL;

-- What `migrate` last installed, so that a read-only session can tell what was altered since.
CREATE TABLE knowledge_lifecycle.installed_definitions (
    kind        text NOT NULL CHECK (kind IN ('index', 'trigger', 'routine')),
    relation    text NOT NULL,
    name        text NOT NULL,
    fingerprint text NOT NULL,
    -- An index whose entries were computed by a function that has changed since.
    stale       boolean NOT NULL DEFAULT false,
    PRIMARY KEY (kind, relation, name)
);

-- What logins have done that no audit log of a host records. `organization` is NULL for all of them.
CREATE TABLE knowledge_lifecycle.cleanup_history (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at           timestamptz NOT NULL DEFAULT clock_timestamp(),
    login        name NOT NULL DEFAULT session_user,
    action       text NOT NULL,
    organization text,
    event        uuid,
    details      jsonb NOT NULL DEFAULT '{}'
);
CREATE INDEX ON knowledge_lifecycle.cleanup_history (event) WHERE event IS NOT NULL;

-- Every step reads this table first, so the lock waits out the steps in flight while their functions change.
LOCK knowledge_lifecycle.schema_version;

-- CREATE OR REPLACE can change neither a function's result nor its parameters. Only other functions call these.
DROP FUNCTION IF EXISTS
    knowledge_lifecycle.claim, knowledge_lifecycle.complete, knowledge_lifecycle.decoded_fingerprint,
    knowledge_lifecycle.held_targets, knowledge_lifecycle.live_locators, knowledge_lifecycle.locator_fingerprint,
    knowledge_lifecycle.prepare, knowledge_lifecycle.purge_documents, knowledge_lifecycle.purge_targets,
    knowledge_lifecycle.record_receipts, knowledge_lifecycle.recover, knowledge_lifecycle.release,
    knowledge_lifecycle.renew, knowledge_lifecycle.requeue_expired, knowledge_lifecycle.retain,
    knowledge_lifecycle.search_fingerprint, knowledge_lifecycle.settle, knowledge_lifecycle.snapshot,
    knowledge_lifecycle.wake;
