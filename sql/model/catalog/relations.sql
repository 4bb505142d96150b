-- Everything that someone could take for a table.
SELECT c.oid, n.nspname AS schema, c.relname AS name, format('%I.%I', n.nspname, c.relname) AS sql,
    c.relkind::text AS kind,
    n.nspname ~ '^pg_' OR n.nspname IN ('information_schema', 'knowledge_lifecycle') AS internal,
    ARRAY(
        SELECT a.attname::text FROM pg_constraint k
        JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey)
        WHERE k.conrelid = c.oid AND k.contype = 'p') AS primary_key,
    ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid) AS parents
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
ORDER BY n.nspname, c.relname
