-- Objects outside our schema, other than our triggers and indexes, that depend on something in it.
SELECT array_agg(DISTINCT dependent.type || ' ' || dependent.identity)
FROM pg_depend d, pg_identify_object(d.classid, d.objid, 0) dependent
WHERE d.deptype = 'n'
    AND (d.refclassid, d.refobjid) IN (
        SELECT 'pg_proc'::regclass, oid FROM pg_proc WHERE pronamespace = 'knowledge_lifecycle'::regnamespace
        UNION ALL
        SELECT 'pg_type'::regclass, oid FROM pg_type WHERE typnamespace = 'knowledge_lifecycle'::regnamespace
        UNION ALL
        SELECT 'pg_class'::regclass, oid FROM pg_class WHERE relnamespace = 'knowledge_lifecycle'::regnamespace)
    AND dependent.identity !~ '(^|on )knowledge_lifecycle\.'
    AND NOT (dependent.type = 'trigger' AND dependent.identity LIKE 'reconciler\_%')
    AND NOT (dependent.type = 'index' AND dependent.name LIKE 'ix\_reconciler\_%')
