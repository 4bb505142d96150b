-- The queries for a `files` rule's live locators: those in some ranges of keys, and a sample.
ALTER TABLE knowledge_lifecycle.model_rules ADD in_ranges text, ADD sample text;
