-- Every address at which a store of the model has been, so that a name which leads to another store's is noticed.
CREATE TABLE knowledge_lifecycle.store_addresses (
    -- A hash, as in store_owners.
    address text PRIMARY KEY,
    -- As in model_stores.
    identity text NOT NULL
);
INSERT INTO knowledge_lifecycle.store_addresses
SELECT DISTINCT ON (a.address) a.address, s.identity
FROM knowledge_lifecycle.model_stores s LEFT JOIN knowledge_lifecycle.store_owners o USING (name),
    LATERAL (VALUES (1, s.address), (2, o.address)) a (rank, address)
WHERE s.name <> '' AND a.address IS NOT NULL ORDER BY a.address, a.rank;

-- The tenants whose deletes have led to a chain's event in a table without a tenant.
CREATE TABLE knowledge_lifecycle.chain_tenants (
    event uuid NOT NULL,
    tenant text NOT NULL,
    PRIMARY KEY (event, tenant)
);
ALTER TABLE knowledge_lifecycle.chain_tenants ALTER tenant SET STATISTICS 0;
-- The event of the first run, if it has such tenants.
ALTER TABLE knowledge_lifecycle.second_runs ADD origin uuid;
CREATE INDEX ON knowledge_lifecycle.second_runs (origin) WHERE origin IS NOT NULL;

-- A locator key now ignores the dots that end a segment, so `migrate` computes those of such pending items again.
UPDATE knowledge_lifecycle.cleanup_events SET revision = NULL
WHERE id IN (SELECT event FROM knowledge_lifecycle.captured_items WHERE rendered[1] COLLATE "C" ~ '[.]([^A-Za-z0-9]|$)|%');
UPDATE knowledge_lifecycle.declared_model SET carried_over = NULL;
