-- What reconciler/hosts/model/lookups.py needs to know of the table $1, whose partitions and children are $2.
SELECT c.oid,
    ARRAY(
        SELECT CASE WHEN a.attisdropped THEN '' ELSE a.attname::text END FROM pg_attribute a
        WHERE a.attrelid = c.oid AND a.attnum > 0 ORDER BY a.attnum) AS columns,
    ARRAY(
        SELECT coalesce(t.typname::text, '') FROM pg_attribute a
        LEFT JOIN pg_type t ON t.oid = a.atttypid AND t.typnamespace = 'pg_catalog'::regnamespace
            AND a.attcollation NOT IN (SELECT oid FROM pg_collation WHERE NOT collisdeterministic)
        WHERE a.attrelid = c.oid AND a.attnum > 0 ORDER BY a.attnum) AS types,
    ARRAY(
        SELECT name FROM unnest($1::text || $2::text[]) name JOIN pg_class leaf ON leaf.oid = to_regclass(name)
        WHERE leaf.relkind = 'r') AS leaves,
    (SELECT coalesce(json_agg(json_build_array(k.columns, i.indisunique) ORDER BY NOT i.indisprimary, i.indexrelid), '[]')
    FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_am am ON am.oid = x.relam, LATERAL (
        SELECT array_agg(a.attname ORDER BY n) AS columns,
            bool_and(a.attnum IS NOT NULL AND o.opcdefault AND i.indcollation[n] = a.attcollation) AS plain
        FROM generate_series(0, i.indnkeyatts - 1) n
        LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[n]
        JOIN pg_opclass o ON o.oid = i.indclass[n]) k
    -- An index of a table with inheritance children does not cover them.
    WHERE i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL AND am.amname = 'btree' AND k.plain
        AND (c.relkind = 'p' OR $2 = '{}')) AS indexes
FROM pg_class c WHERE c.oid = to_regclass($1)
