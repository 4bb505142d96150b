-- Every step reads this table first, so the lock waits out the steps in flight. An earlier daemon would check neither
-- whose a store is nor what the model has missed, so it is not served any more.
LOCK knowledge_lifecycle.schema_version;
UPDATE knowledge_lifecycle.schema_version SET oldest_served = 8;

-- `derived` is the grace period of data that can be computed again. The host's migration gives both their defaults.
ALTER TABLE knowledge_lifecycle.cleanup_policy ADD derived interval NOT NULL DEFAULT '0' CHECK (derived BETWEEN '0' AND grace);
UPDATE knowledge_lifecycle.cleanup_policy SET derived = grace;

DROP ROUTINE IF EXISTS
    knowledge_lifecycle.protect_waiting, knowledge_lifecycle.host_protect_waiting,
    knowledge_lifecycle.prepare, knowledge_lifecycle.host_pages;
