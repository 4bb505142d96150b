-- The columns of the tables in $1.
WITH RECURSIVE columns AS (
    SELECT * FROM pg_attribute WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped
), bases (type, base) AS (
    SELECT DISTINCT atttypid, atttypid FROM columns
    UNION
    SELECT b.type, t.typbasetype FROM bases b JOIN pg_type t ON t.oid = b.base WHERE t.typtype = 'd'
), parts (type, part) AS (
    -- A type's text depends on the session if that of anything inside it does.
    SELECT DISTINCT atttypid, atttypid FROM columns
    UNION
    SELECT p.type, inside.part FROM parts p JOIN pg_type t ON t.oid = p.part, LATERAL (
        VALUES (t.typbasetype), (t.typelem)
        UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
        UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
    ) inside (part)
)
SELECT c.attrelid, c.attname,
    CASE
        WHEN t.oid IN ('json'::regtype, 'jsonb'::regtype) THEN 'json'
        WHEN t.oid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype) THEN 'integer'
        WHEN t.oid IN ('uuid'::regtype, 'bytea'::regtype) THEN t.typname::text
        WHEN t.typname IN ('vector', 'halfvec', 'sparsevec') THEN 'vector'
        WHEN t.typcategory = 'S' THEN 'text'
        WHEN t.typcategory = 'A' THEN 'array'
        ELSE 'other'
    END AS kind,
    c.atttypid IN (
        SELECT type FROM parts
        WHERE part = ANY ('{date, timestamp, timestamptz, timetz, interval, money}'::regtype[])
    ) AS depends_on_session,
    c.attgenerated = 'v' AS virtual,
    CASE WHEN t.typtype = 'e' THEN 'enum' ELSE t.typname::text END AS type,
    (SELECT format('%s.%I', l.collnamespace::regnamespace, l.collname) FROM pg_collation l
     WHERE l.oid = c.attcollation AND NOT l.collisdeterministic) AS collation,
    c.attnum,
    (SELECT substring(pg_get_expr(d.adbin, d.adrelid) FROM '^''((?:[^'']|'''')*)''(?:::[^'']+)?$') FROM pg_attrdef d
     WHERE d.adrelid = c.attrelid AND d.adnum = c.attnum AND c.attgenerated = '') AS default,
    ARRAY(SELECT n.enumlabel::text FROM pg_enum n WHERE n.enumtypid = t.oid ORDER BY n.enumsortorder) AS labels,
    CASE WHEN t.oid IN ('varchar'::regtype, 'bpchar'::regtype) AND c.atttypmod > 4 THEN c.atttypmod - 4 END AS length
FROM columns c
JOIN bases b ON b.type = c.atttypid
JOIN pg_type t ON t.oid = b.base AND t.typtype <> 'd'
ORDER BY c.attrelid, c.attnum
