-- The references that the model has not answered, out of the foreign keys and of what the probes gave in $2. $1 is the plan.
WITH RECURSIVE rules AS (
    SELECT * FROM jsonb_to_recordset($1::jsonb -> 'rules')
        r (id text, relation text, label text, files boolean, by text, links jsonb, mentions jsonb, owners jsonb, advice jsonb)
), names AS (
    SELECT c.oid AS id, format('%I.%I', n.nspname, c.relname) AS name,
        CASE n.nspname WHEN 'public' THEN c.relname::text ELSE n.nspname || '.' || c.relname END AS label
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind IN ('r', 'p')
), keys AS (
    -- Those through which a delete changes other rows. One of a partition counts as its table's.
    SELECT own.name AS relation, own.label, theirs.name AS target, theirs.label AS target_label, k.confdeltype = 'c' AS cascades,
        ARRAY(SELECT a.attname::text FROM pg_attribute a WHERE a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey) ORDER BY a.attnum) AS columns,
        -- For each column of the target, the one that holds it.
        (SELECT jsonb_object_agg(theirs.attname, own.attname) FROM unnest(k.conkey, k.confkey) pair (own, theirs), pg_attribute own, pg_attribute theirs
         WHERE (own.attrelid, own.attnum, theirs.attrelid, theirs.attnum) = (k.conrelid, pair.own, k.confrelid, pair.theirs)) AS holders,
        (SELECT a.attname::text FROM pg_constraint p, pg_attribute a
         WHERE p.conrelid = k.confrelid AND p.contype = 'p' AND cardinality(p.conkey) = 1
            AND a.attrelid = k.confrelid AND a.attnum = p.conkey[1]) AS primary_key
    FROM pg_constraint k
    JOIN names own ON own.id = coalesce(pg_partition_root(k.conrelid), k.conrelid)
    JOIN names theirs ON theirs.id = coalesce(pg_partition_root(k.confrelid), k.confrelid)
    WHERE k.contype = 'f' AND k.conparentid = 0 AND k.confdeltype IN ('c', 'n', 'd')
), followed AS (
    -- A rule deletes no row that one of its links holds, so nothing passes through those, unless they can count as deleted.
    SELECT r.id AS rule, true AS direct, l.answered, k.*, link FROM rules r JOIN keys k ON k.target = r.relation,
        -- The column for `unless` to name.
        jsonb_extract_path_text(k.holders, coalesce(r.by, k.primary_key)) link, LATERAL (SELECT EXISTS (
            SELECT FROM unnest(k.columns) c, jsonb_build_array(jsonb_build_object('relation', k.relation, 'attribute', c)) place
            WHERE r.links @> place AND (c = link OR r.by IS NULL AND k.columns = ARRAY[c])
                OR r.owners @> place AND (c IN (link, k.holders ->> k.primary_key) OR k.columns = ARRAY[c]))) l (answered)
    WHERE NOT r.files AND (NOT l.answered OR k.relation IN (
        SELECT t.name FROM jsonb_to_recordset($1::jsonb -> 'tables') t (name text, live text) WHERE t.live <> 'true'))
    UNION
    SELECT f.rule, false, false, k.*, k.holders ->> k.primary_key FROM followed f JOIN keys k ON k.target = f.relation WHERE f.cascades
), owned AS (
    -- The columns by which a rule of `target` deletes rows itself.
    SELECT * FROM jsonb_to_recordset($1::jsonb -> 'owned') o (target text, relation text, attribute text)
    UNION
    -- The model knows the rows of a declared table, and cleans up after a cascade. A link table is not such a child.
    SELECT k.target, k.relation, unnest(k.columns) FROM keys k
    JOIN jsonb_to_recordset($1::jsonb -> 'tables') t (name text, targets text[]) ON t.name = k.relation
    WHERE k.cascades AND t.targets IS NOT NULL AND k.target <> ALL (t.targets)
), found AS (
    SELECT f.rule, 0 AS rank, 'foreign_key' AS kind, f.relation, coalesce(f.link, f.columns[1]) AS attribute,
        f.label || '.' || coalesce(f.link, f.columns[1]) AS label, f.target_label AS target,
        concat_ws(' ', CASE WHEN f.cascades THEN 'cascades' END, CASE WHEN f.direct AND f.link IS NOT NULL THEN 'link' END) AS how,
        false AS is_list
    FROM followed f
    WHERE NOT f.answered AND NOT EXISTS (SELECT FROM owned o WHERE o.target = f.target AND o.relation = f.relation AND o.attribute = ANY (f.columns))
        AND NOT $1::jsonb -> 'ignore' ?| ARRAY(SELECT format('%s.%s -> %s', f.label, c, f.target_label) FROM unnest(f.columns) c)
    UNION ALL
    SELECT r.id, 1, CASE WHEN r.files THEN 'same_objects' WHEN h.whole THEN 'holds_key' ELSE 'mentions_key' END,
        h.relation, h.attribute, h.label, r.label, CASE WHEN NOT r.files AND NOT h.only_keys THEN 'primary' ELSE h.how END, h.is_list
    FROM unnest($2::jsonb[]) probe,
        jsonb_to_recordset(probe) h (rule text, relation text, attribute text, label text, whole boolean, only_keys boolean, how text, is_list boolean),
        jsonb_build_array(jsonb_build_object('relation', h.relation, 'attribute', h.attribute)) place, rules r
    WHERE r.id = h.rule AND NOT CASE
        -- Where an object has its row's key for a name, a link to the row is no reference to the object.
        WHEN r.files THEN h.only_keys AND EXISTS (SELECT FROM rules o WHERE o.relation = r.relation AND o.links || o.mentions || o.owners @> place)
        ELSE h.only_keys AND (r.mentions @> place OR h.whole AND r.links @> place) OR r.owners @> place
            OR (r.relation, h.relation, h.attribute) IN (TABLE owned) END
)
SELECT DISTINCT ON (f.rule, entry) r.advice || (to_jsonb(f) - 'rank') || jsonb_build_object('entry', entry)
FROM found f JOIN rules r ON r.id = f.rule, format('%s -> %s', f.label, f.target) entry
WHERE NOT $1::jsonb -> 'ignore' ? entry
ORDER BY f.rule, entry, f.rank, f.how DESC
