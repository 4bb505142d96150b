-- The statements of one look for references, for the plan $1 that reconciler/hosts/model/review.py explains. First comes one
-- that samples each column, and then a `probe` for each rule, which looks up what the samples hold.
--
-- A row may name what goes together with it. So each row gets `ties`, and a match between two rows that share a tie
-- is no reference.
WITH RECURSIVE plan AS (
    SELECT * FROM jsonb_to_record($1::jsonb) AS (rules jsonb, tables jsonb, edges jsonb, collections jsonb, sample text, probe text)
), modelled AS (
    SELECT to_regclass(m.name)::oid AS id, m.* FROM plan, jsonb_to_recordset(plan.tables) m (name text, names text, keys text, derived boolean, live text)
), tables AS (
    SELECT c.oid AS id, format('%I.%I', n.nspname, c.relname) AS name,
        CASE n.nspname WHEN 'public' THEN c.relname::text ELSE n.nspname || '.' || c.relname END AS label
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'knowledge_lifecycle')
        AND c.oid NOT IN (SELECT i.inhrelid FROM pg_inherits i)
        AND (c.oid IN (SELECT m.id FROM modelled m) OR NOT EXISTS (
            SELECT FROM pg_depend d
            WHERE d.deptype = 'e' AND (d.classid, d.objid) IN (('pg_class'::regclass, c.oid), ('pg_namespace'::regclass, n.oid))))
        -- An extension can also be installed in a schema of the application's.
        AND (n.nspname = 'public' OR n.oid NOT IN (SELECT x.extnamespace FROM pg_extension x)
            OR n.oid IN (SELECT k.relnamespace FROM pg_class k JOIN modelled m ON m.id = k.oid))
), family (root, id) AS (
    SELECT t.id, t.id FROM tables t UNION SELECT f.root, i.inhrelid FROM family f JOIN pg_inherits i ON i.inhparent = f.id
), sizes AS (
    -- From the size on disk, because a table that was never analyzed has no estimate of its rows.
    SELECT f.root AS id, format('(SELECT sum(pg_relation_size(part)) / 8192 FROM unnest(%L::oid[]) part)', array_agg(f.id)) AS pages
    FROM family f GROUP BY f.root
), edges (tie, owner, member, of_owner, of_member, items) AS (
    -- The ways in which a row of `member` goes with a row of `owner`, and the values that the two then share.
    -- An owner with a list has such values for each of its `items`.
    SELECT e.tie, to_regclass(e.owner)::oid, to_regclass(e.member)::oid, e.of_owner, e.of_member, e.items
    FROM plan, jsonb_to_recordset(plan.edges) e (tie text, owner text, member text, of_owner text, of_member text, items text)
    UNION ALL
    SELECT k.oid::text, k.confrelid, k.conrelid, string_agg(format('t.%I', theirs.attname), ', ' ORDER BY theirs.attnum),
        string_agg(format('t.%I', own.attname), ', ' ORDER BY theirs.attnum), NULL
    FROM pg_constraint k, unnest(k.conkey, k.confkey) pair (own, theirs), pg_attribute own, pg_attribute theirs
    WHERE k.contype = 'f' AND k.confdeltype = 'c' AND k.conparentid = 0 AND k.conrelid <> k.confrelid
        AND (own.attrelid, own.attnum, theirs.attrelid, theirs.attnum) = (k.conrelid, pair.own, k.confrelid, pair.theirs)
    GROUP BY k.oid, k.confrelid, k.conrelid
), holds (owner, member) AS (
    SELECT e.owner, e.member FROM edges e
    UNION
    SELECT to_regclass(c.owner)::oid, t.id FROM plan, jsonb_to_recordset(plan.collections) c (owner text, pattern text), tables t
    WHERE t.label COLLATE "C" ~ c.pattern AND EXISTS (
        SELECT FROM pg_attribute a JOIN pg_type y ON y.oid = a.atttypid
        WHERE a.attrelid = t.id AND y.typname IN ('vector', 'halfvec', 'sparsevec'))
), below (owner, member) AS (
    SELECT h.owner, h.member FROM holds h WHERE h.owner IN (SELECT m.id FROM modelled m)
    UNION SELECT b.owner, h.member FROM below b JOIN holds h ON h.owner = b.member
), ties (id, as_owner, tie, items) AS (
    SELECT side.id, side.as_owner, format('%L || lower(concat_ws(''/'', %s) COLLATE "C")', e.tie || '/', side.shared),
        CASE WHEN side.as_owner THEN e.items END
    FROM edges e, LATERAL (VALUES (e.owner, true, e.of_owner), (e.member, false, e.of_member)) side (id, as_owner, shared)
    WHERE e.owner IN (SELECT m.id FROM modelled m)
    UNION ALL
    -- Rows that are deleted already, derived rows and rows further down a chain are tied to the whole table.
    SELECT m.id, true, quote_literal('any/' || m.id), NULL FROM modelled m
    UNION ALL
    SELECT b.member, false, quote_literal(whole.kind || b.owner), NULL FROM below b, unnest(ARRAY['deleted/', 'any/']) whole (kind)
    WHERE b.member <> b.owner AND (whole.kind = 'deleted/' OR b.member IN (SELECT m.id FROM modelled m WHERE m.derived)
        OR (b.owner, b.member) NOT IN (SELECT e.owner, e.member FROM edges e))
), tied AS (
    SELECT t.*, s.pages,
        format('ARRAY[%s]::text[]%s', (SELECT string_agg(i.tie, ', ') FROM ties i WHERE i.id = t.id AND i.as_owner AND i.items IS NULL),
            (SELECT string_agg(' || ARRAY(SELECT ' || i.tie || ' FROM ' || i.items || ')', '') FROM ties i WHERE i.id = t.id)) AS as_owner,
        format('ARRAY[%s]::text[]', (SELECT string_agg(i.tie, ', ') FROM ties i WHERE i.id = t.id AND NOT i.as_owner)) AS as_member
    FROM tables t JOIN sizes s USING (id)
), columns AS (
    SELECT a.attrelid AS id, a.attname AS name, y.typcategory = 'S' OR y.typoutput = 'uuid_out'::regproc AS one_value,
        format(CASE WHEN y.typcategory IN ('A', 'C') THEN 'to_json(t.%I)::text' ELSE 't.%I::text' END, a.attname) AS text
    FROM pg_attribute a JOIN pg_type y ON y.oid = a.atttypid
    JOIN pg_type item ON item.oid = CASE WHEN y.typcategory = 'A' AND y.typelem <> 0 THEN y.typelem ELSE y.oid END
    WHERE a.attrelid IN (SELECT t.id FROM tables t) AND a.attnum > 0 AND NOT a.attisdropped
        AND (item.typcategory IN ('S', 'A', 'C') OR item.typoutput::text IN ('uuid_out', 'json_out', 'jsonb_out', 'xml_out'))
)
SELECT t.label, false AS probe, format(
    'WITH origin (relation, attribute, label, one_value) AS (SELECT %L, %L, %L, %L::boolean),
    sampled (text, ties, own_names, own_keys) AS (
        SELECT left(%s, 200000) COLLATE "C", %s, %s, %s FROM (
            SELECT * FROM %s t TABLESAMPLE SYSTEM (100 * 300 / greatest(%s, 300)) REPEATABLE (current_date - date ''epoch'')
            WHERE t.%I IS NOT NULL AND %s ORDER BY md5(t.ctid::text || current_date) LIMIT 500) t), %s',
    t.name, c.name, t.label || '.' || c.name, c.one_value,
    c.text, t.as_member, coalesce(m.names, '''{}''::text[]'), coalesce(m.keys, '''{}''::text[]'), t.name, t.pages, c.name,
    coalesce(m.live, 'true'), plan.sample) AS statement
FROM plan, tied t JOIN columns c USING (id) LEFT JOIN modelled m USING (id)
UNION ALL
SELECT t.label, true, format(
    'WITH rule (id, files, deleted) AS (SELECT %L, %L::boolean, ARRAY[%L]),
    live AS NOT MATERIALIZED (
        SELECT t.*, %s AS reconciler_ties FROM %s t TABLESAMPLE SYSTEM (100 * 10000 / greatest(%s, 10000)) REPEATABLE (0)),
    every AS NOT MATERIALIZED (SELECT t.*, %4$s AS reconciler_ties FROM %5$s t), %7$s',
    r.id, r.files, 'deleted/' || t.id, t.as_owner, t.name, t.pages, replace(plan.probe, '@named@', r.named))
FROM plan, jsonb_to_recordset(plan.rules) r (id text, relation text, files boolean, named text) JOIN tied t ON t.name = r.relation
WHERE r.named IS NOT NULL
ORDER BY 2, 1
