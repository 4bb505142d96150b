-- Our objects that do not belong to the role $1, as ALTER names them. The schema comes first, since a new owner must
-- be able to create in it. Indexes and the sequences of columns follow their tables.
WITH ours (rank, object, owner) AS (
    SELECT 1, 'SCHEMA knowledge_lifecycle', nspowner FROM pg_namespace WHERE nspname = 'knowledge_lifecycle'
    UNION ALL
    SELECT CASE relkind WHEN 'S' THEN 3 ELSE 2 END,
        CASE relkind WHEN 'S' THEN 'SEQUENCE ' WHEN 'c' THEN 'TYPE ' ELSE 'TABLE ' END || oid::regclass, relowner
    FROM pg_class WHERE relnamespace = 'knowledge_lifecycle'::regnamespace AND relkind IN ('r', 'p', 'v', 'S', 'c')
    UNION ALL
    SELECT 4, 'TYPE ' || oid::regtype, typowner FROM pg_type
    WHERE typnamespace = 'knowledge_lifecycle'::regnamespace AND typtype IN ('d', 'e')
    UNION ALL
    SELECT 5, 'ROUTINE ' || oid::regprocedure, proowner FROM pg_proc WHERE pronamespace = 'knowledge_lifecycle'::regnamespace
)
SELECT object FROM ours WHERE owner <> $1::text::regrole ORDER BY rank, object
