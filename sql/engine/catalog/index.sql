-- Casts between string types are left out: PostgreSQL writes them differently after a column is retyped or restored.
SELECT i.indrelid::regclass::text AS relation, c.relname::text AS name, i.indisvalid AS usable,
    regexp_replace(pg_get_indexdef(i.indexrelid, 0, true), '::(text|character varying)([[][]])?', '', 'g') AS definition
FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
WHERE starts_with(c.relname, 'ix_reconciler_')
