-- The tables that dropping our schema has to lock: those with a trigger or an index of ours, and then our own.
SELECT c.oid::regclass::text FROM pg_class c
WHERE c.relkind IN ('r', 'p') AND (
    c.relnamespace = 'knowledge_lifecycle'::regnamespace OR c.oid IN (
        SELECT coalesce(t.tgrelid, i.indrelid)
        FROM pg_proc p
        JOIN pg_depend d ON d.refclassid = p.tableoid AND d.refobjid = p.oid
        LEFT JOIN pg_trigger t ON t.tableoid = d.classid AND t.oid = d.objid
        LEFT JOIN pg_index i ON d.classid = 'pg_class'::regclass AND i.indexrelid = d.objid
        WHERE p.pronamespace = 'knowledge_lifecycle'::regnamespace))
ORDER BY c.relnamespace = 'knowledge_lifecycle'::regnamespace, c.relispartition, c.oid
