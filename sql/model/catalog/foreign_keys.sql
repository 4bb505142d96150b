-- A partition's copy of its parent's foreign key is left out.
SELECT format('%I.%I', tn.nspname, t.relname) AS source,
    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = ANY (k.conkey)
          ORDER BY attnum) AS columns,
    format('%I.%I', rn.nspname, r.relname) AS target,
    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = k.confrelid AND attnum = ANY (k.confkey)
          ORDER BY attnum) AS target_columns,
    k.confdeltype = 'c' AS cascades, k.confdeltype IN ('a', 'r') AS refuses
FROM pg_constraint k
JOIN pg_class t ON t.oid = k.conrelid
JOIN pg_namespace tn ON tn.oid = t.relnamespace
JOIN pg_class r ON r.oid = k.confrelid
JOIN pg_namespace rn ON rn.oid = r.relnamespace
WHERE k.contype = 'f' AND k.conparentid = 0
ORDER BY 1, 2
