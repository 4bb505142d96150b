-- Stores in which one of the host's objects has been seen. A name is a hash of the store's address.
CREATE TABLE knowledge_lifecycle.trusted_stores (name text PRIMARY KEY);

-- It has no primary key, and a publication of all tables refuses deletes from a table without an identity.
ALTER TABLE knowledge_lifecycle.legal_holds REPLICA IDENTITY FULL;
