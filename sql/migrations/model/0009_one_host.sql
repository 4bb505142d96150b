-- The first migration made these for Nodease, and a model never had a row in them.
DROP TABLE knowledge_lifecycle.legal_holds, knowledge_lifecycle.snapshot_subjects, knowledge_lifecycle.snapshot_checks;
