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
