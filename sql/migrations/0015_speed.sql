-- Every step reads this table first, so the lock waits out the steps in flight.
LOCK knowledge_lifecycle.schema_version;
UPDATE knowledge_lifecycle.schema_version SET oldest_served = 15;
