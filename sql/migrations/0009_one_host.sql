-- Every step reads this table first, so the lock waits out the steps in flight while their functions change.
LOCK knowledge_lifecycle.schema_version;
