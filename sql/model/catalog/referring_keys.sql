-- Each foreign key, with the condition under which the row `t` refers to the row `p`. One of a partition counts as its table's.
SELECT own.name AS source, theirs.name AS target, k.confdeltype::text AS action, pairs.columns,
    format('t.tableoid = ANY (%L::oid[]) AND p.tableoid = ANY (%L::oid[]) AND %s', own.bound, theirs.bound, pairs.equal) AS refers
FROM pg_constraint k, LATERAL (
    SELECT c.oid::regclass, format('%I.%I', n.nspname, c.relname), k.conrelid || ARRAY(SELECT relid::oid FROM pg_partition_tree(k.conrelid))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = coalesce(pg_partition_root(k.conrelid), k.conrelid)
) own (id, name, bound), LATERAL (
    SELECT format('%I.%I', n.nspname, c.relname), k.confrelid || ARRAY(SELECT relid::oid FROM pg_partition_tree(k.confrelid))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = coalesce(pg_partition_root(k.confrelid), k.confrelid)
) theirs (name, bound), LATERAL (
    SELECT array_agg(a.attname::text), string_agg(format('p.%I%s OPERATOR(%s.%s) t.%I', b.attname,
        CASE WHEN b.attcollation <> a.attcollation THEN ' COLLATE ' || nullif(b.attcollation, 0)::regcollation END,
        o.oprnamespace::regnamespace, o.oprname, a.attname), ' AND ')
    FROM unnest(k.conkey, k.confkey, k.conpfeqop) pair (own, theirs, operator)
    JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = pair.own
    JOIN pg_attribute b ON b.attrelid = k.confrelid AND b.attnum = pair.theirs
    JOIN pg_operator o ON o.oid = pair.operator) pairs (columns, equal)
WHERE k.contype = 'f' AND k.conparentid = 0 AND has_table_privilege(own.id, 'SELECT') AND NOT row_security_active(own.id)
ORDER BY 1, 4
