-- For a rule with `under`, the character in which each of its prefixes ends.
ALTER TABLE knowledge_lifecycle.model_rules ADD COLUMN ending text;
