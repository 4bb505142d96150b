-- The last check before records are deleted from a store of vectors, or a collection is dropped there.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.drops(r knowledge_lifecycle.model_rules)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT r.records -> 'keys' = '[]' $$;

-- An item's values, and the same with one UUID among them in each of its usual spellings. A store may take those for equal,
-- as Qdrant's ids and a uuid column do. Asking for each lets the application's own index find a live owner.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.respellings(p_rendered text[])
RETURNS SETOF text[] LANGUAGE plpgsql IMMUTABLE ROWS 2 AS $$
DECLARE
    v_dashed text;
    v_text text;
BEGIN
    RETURN NEXT p_rendered;
    FOR n IN 2..cardinality(p_rendered) LOOP
        CONTINUE WHEN p_rendered[n] COLLATE "C" !~* '^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$';
        v_dashed := p_rendered[n]::uuid;
        FOREACH v_text IN ARRAY ARRAY[v_dashed, upper(v_dashed), replace(v_dashed, '-', ''), upper(replace(v_dashed, '-', ''))] LOOP
            CONTINUE WHEN v_text = p_rendered[n];
            RETURN NEXT p_rendered[:n - 1] || v_text || p_rendered[n + 1:];
        END LOOP;
    END LOOP;
END $$;

-- Why the collection of this key stays for the items that are held back and have records in it, or NULL. Links that went
-- with the collection's row are due moments after that, so the drop waits for them.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.collection_barrier(p_key uuid)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_start text := left(replace(p_key::text, '-', ''), 12);
BEGIN
    RETURN (
        SELECT max(CASE WHEN r.derived AND e.created_at > statement_timestamp() - p.derived THEN 'grace_period' ELSE 'still_owned' END)
        FROM (
            SELECT DISTINCT c.event, c.rule FROM captured_items c
            WHERE c.key BETWEEN rpad(v_start, 32, '0')::uuid AND rpad(v_start, 32, 'f')::uuid OFFSET 0) other,
            LATERAL (SELECT * FROM cleanup_events e WHERE e.id = other.event OFFSET 0) e, model_rules r, cleanup_policy p
        WHERE r.id = other.rule AND r.kind = 'vectors' AND is_held_back(other.event, other.rule));
END $$;

-- For each of a rule's items, why what it names must stay: 'still_owned', a reason to wait, or NULL if it is free.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.records_standing(r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[])
RETURNS TABLE (event uuid, number bigint, key uuid, rendered text[], standing text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT i.event, i.number, i.key, i.rendered, CASE WHEN %s THEN ''still_owned'' WHEN $2 THEN coalesce(
            collection_barrier(i.key),
            CASE WHEN i.rendered[1] IN (SELECT u.rendered[1] FROM untaken_items($3) u) THEN ''grace_period'' END) END
        FROM unnest($1) i', owned_sql(r))
    USING p_items, drops(r) AND may_hold_back(), ARRAY(SELECT u.id FROM model_rules u WHERE u.claim ^@ split_part(r.claim, '/', 1));
END $$;

-- The items of `vectors` rules among these that are still to be carried out.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.due_records(p_events uuid[], p_items text[])
RETURNS SETOF knowledge_lifecycle.captured_items LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_rules model_rules[] := ARRAY(SELECT r FROM model_rules r WHERE r.kind = 'vectors' AND NOT needs_review(r.id));
    v_early uuid[] := early_events(p_events);
BEGIN
    RETURN QUERY
    SELECT c.* FROM unnest(p_items) item, LATERAL (
        SELECT * FROM captured_items c WHERE c.event = item_event(item) AND c.number = item_number(item) OFFSET 0) c
    JOIN unnest(v_rules) r ON r.id = c.rule
    WHERE c.event IN (SELECT unnest(p_events)) AND c.only_keeps IS NULL AND (r.derived OR c.event NOT IN (SELECT unnest(v_early)));
END $$;

-- Those of a record's other owners that are known to have been deleted, as items of no event. Each of `p_others` is an item
-- and, after a space, the digest of the values that the other owner would have in its place.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.deleted_owners(p_events uuid[], p_others text[])
RETURNS SETOF knowledge_lifecycle.captured_items LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH blind AS MATERIALIZED (SELECT * FROM blind_rules())
    SELECT DISTINCT NULL::uuid, NULL::bigint, r.id, known.rendered, k.key, NULL::uuid, NULL::jsonb, false, NULL::text
    FROM unnest(p_others) other, LATERAL (
        SELECT * FROM captured_items c
        WHERE c.event = item_event(other) AND c.number = item_number(split_part(other, ' ', 1)) OFFSET 0) asking
    JOIN model_rules r ON r.id = asking.rule AND r.kind = 'vectors',
        records_key(r.claim, asking.rendered[1], split_part(other, ' ', 2)) k (key), LATERAL (
            SELECT c.rendered FROM captured_items c
            WHERE c.key = k.key AND c.only_keeps IS NULL AND EXISTS (SELECT FROM model_rules u WHERE u.id = c.rule)
            UNION ALL
            SELECT m.rendered FROM remembered m
            WHERE m.key_hash = k.key AND tenant_barrier(m.tenant) IS NULL
                AND NOT EXISTS (SELECT FROM blind b WHERE b.rule = m.rule AND b.until >= m.since)
            LIMIT 1) known
    WHERE asking.event = ANY (p_events);
END $$;

-- A table's name without its schema, quotation marks and letter case.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.bare_name(p_name text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT lower(btrim(split_part(p_name, '.', -1), '"')) $$;

-- The bare names of the model's tables and of their parts.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.tables_in_use()
RETURNS SETOF text LANGUAGE sql STABLE AS $$
    WITH RECURSIVE family (id) AS (
        SELECT to_regclass(t.name)::oid FROM knowledge_lifecycle.model_tables t
        UNION SELECT i.inhrelid FROM family f JOIN pg_inherits i ON i.inhparent = f.id)
    SELECT knowledge_lifecycle.bare_name((SELECT c.relname::text COLLATE "default" FROM pg_class c WHERE c.oid = f.id)) FROM family f
$$;

-- It is STABLE, so all of it reads one snapshot.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.read_records(p_owner text, p_fence text, p_events uuid[], p_items text[], p_others text[])
RETURNS TABLE (item text, standing text, keys jsonb, rendered text[], spare_table boolean, runs_again boolean) LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_items captured_items[];
    v_reserved text[];
    v_tables text[];
    v_early uuid[] := early_events(p_events);
    r model_rules;
BEGIN
    IF EXISTS (SELECT FROM barriers(p_events))
        OR cardinality(p_events) <> (SELECT count(*) FROM cleanup_events e WHERE e.id = ANY (p_events) AND is_held(e, p_owner, p_fence))
    THEN
        RETURN;
    END IF;
    v_items := ARRAY(SELECT c FROM due_records(p_events, p_items) c);
    IF p_others <> '{}' THEN
        v_items := v_items || ARRAY(SELECT c FROM deleted_owners(p_events, p_others) c);
    END IF;
    FOR r IN SELECT * FROM model_rules u WHERE u.id IN (SELECT i.rule FROM unnest(v_items) i) LOOP
        v_reserved := ARRAY(SELECT jsonb_array_elements_text(r.records -> 'reserved'));
        v_tables := ARRAY(SELECT bare_name(name) FROM unnest(v_reserved) name UNION SELECT * FROM tables_in_use() WHERE drops(r));
        RETURN QUERY
        SELECT s.event || '/' || s.number,
            coalesce(s.standing, CASE WHEN s.rendered[1] = ANY (v_reserved) THEN 'collection_name_refused' END),
            r.records -> 'keys', ARRAY(SELECT left(value, 8193) FROM unnest(s.rendered) value),
            drops(r) AND (r.records -> 'fixed' <@ '[""]' OR bare_name(s.rendered[1]) = ANY (v_tables)),
            s.event IN (SELECT unnest(v_early))
        FROM records_standing(r, ARRAY(SELECT i FROM unnest(v_items) i WHERE i.rule = r.id)) s;
    END LOOP;
    PERFORM require_no_fault();
END $$;

-- One row for each of `p_items` that is still due, and none unless the owner holds all of `p_events` and may work on them.
--   item         NULL for a row that answers `p_others`, which deleted_owners() explains
--   standing     'still_owned', or the reason why it must not go, or NULL if it is free
--   keys         the keys that select its records, or none if its whole collection goes
--   rendered     the collection, and a value for each key; the daemon refuses one of more than 8,192 characters
--   spare_table  whether the collection must not be dropped from a store in which it is a table
--   runs_again   whether this is the first of its two runs
CREATE OR REPLACE FUNCTION knowledge_lifecycle.check_records(p_owner text, p_fence text, p_events uuid[], p_items text[], p_others text[])
RETURNS TABLE (item text, standing text, keys jsonb, rendered text[], spare_table boolean, runs_again boolean) LANGUAGE plpgsql AS $$
BEGIN
    -- A table that is rewritten looks empty to every older snapshot, so the lock comes before the snapshot.
    EXECUTE coalesce(
        'LOCK ' || (SELECT string_agg(DISTINCT r.source, ', ') FROM model_rules r WHERE r.kind = 'vectors') || ' IN ACCESS SHARE MODE', 'SELECT');
    RETURN QUERY SELECT * FROM read_records(p_owner, p_fence, p_events, p_items, p_others);
END $$;
