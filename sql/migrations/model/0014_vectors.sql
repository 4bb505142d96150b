-- RuleRow explains these.
ALTER TABLE knowledge_lifecycle.model_rules ADD kind text, ADD records jsonb;
UPDATE knowledge_lifecycle.model_rules SET kind = CASE WHEN target IS NULL THEN 'files' ELSE 'rows' END;
