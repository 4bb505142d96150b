-- CREATE OR REPLACE can change neither a function's result nor its parameters. Only other functions call these.
DROP FUNCTION IF EXISTS knowledge_lifecycle.purge_documents(jsonb, jsonb, integer, timestamptz);
DROP FUNCTION IF EXISTS knowledge_lifecycle.record_receipts(text, text, jsonb);
