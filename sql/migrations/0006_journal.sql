-- Every step reads this table first, so the lock waits out the steps in flight while their functions change.
LOCK knowledge_lifecycle.schema_version;

-- A claim now says whether its replica has a journal.
DROP ROUTINE IF EXISTS knowledge_lifecycle.claim, knowledge_lifecycle.run_claim, knowledge_lifecycle.run_claim_as_owner;
