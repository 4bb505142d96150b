-- The quick way for the usual `rows` rule, whose target is a leaf: deleting one of its rows does nothing else, and only an
-- owner can keep one. Its rows are deleted without being locked first, and that is undone if anything was in the way.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.targets_leaf(r knowledge_lifecycle.model_rules)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_on_delete CONSTANT integer := 8;
    v_target oid := to_regclass(r.target);
BEGIN
    -- A foreign key to it has a trigger there, and so has a table of the model with a tenant or with rules of its own.
    RETURN r.linked = 'false' AND r.mentions IS NULL AND subject_sql(r.target) IS NULL
        AND EXISTS (SELECT FROM pg_class c WHERE c.oid = v_target AND c.relkind = 'r' AND NOT c.relhasrules AND NOT c.relhassubclass)
        AND NOT EXISTS (SELECT FROM pg_trigger g WHERE g.tgrelid = v_target AND g.tgtype & c_on_delete > 0);
END $$;

-- Returns NULL, having changed nothing, if the rows must be locked first.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.purge_leaves(
    r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[], p_budget integer)
RETURNS knowledge_lifecycle.item_result[] LANGUAGE plpgsql SET lock_timeout = '5ms' AS $$
DECLARE
    -- No clock can stop one statement, and a row with a large vector takes a while.
    v_limit integer := least(p_budget, 10000);
    v_owned integer[];
    v_places integer[];
    v_rows tid[];
    v_deleted integer;
    v_cut integer;
BEGIN
    IF NOT targets_leaf(r) THEN
        RETURN NULL;
    END IF;
    v_owned := owned_places(r, p_items);
    EXECUTE format(
        'SELECT array_agg(f.place), array_agg(f.tuple) FROM (
            SELECT i.ordinality::integer, t.ctid FROM unnest($1) WITH ORDINALITY i, LATERAL (SELECT t.ctid FROM %s t WHERE %s OFFSET 0) t
            WHERE i.ordinality NOT IN (SELECT unnest($2)) LIMIT $3 + 1) f (place, tuple)', r.target, r.matches)
    INTO v_places, v_rows USING p_items, v_owned, v_limit;
    -- The item that the limit cuts short is left whole for the next transaction, with those after it.
    v_cut := v_places[v_limit + 1];
    IF v_cut = v_places[1] THEN
        RETURN NULL;
    ELSIF v_cut IS NOT NULL THEN
        v_rows := v_rows[:array_position(v_places, v_cut) - 1];
    END IF;

    -- Only some releases of PostgreSQL compare the ctid again when a row has been updated while the delete waited for it.
    EXECUTE format('DELETE FROM %s t WHERE t.ctid = ANY ((SELECT $1)::tid[]) AND (t.ctid IN (SELECT unnest($1))) IS TRUE', r.target) USING v_rows;
    GET DIAGNOSTICS v_deleted = ROW_COUNT;
    -- An owner that was committed before we had the rows shows only in a new snapshot.
    IF v_deleted <> coalesce(cardinality(v_rows), 0) OR owned_places(r, p_items) <> v_owned OR NOT targets_leaf(r) THEN
        RAISE lock_not_available;
    END IF;
    RETURN ARRAY(
        SELECT (i.event, i.number, NULL,
            jsonb_build_object('rows_deleted', coalesce(d.rows, 0), 'still_owned', (i.ordinality = ANY (v_owned))::integer), NULL,
            CASE WHEN i.ordinality = ANY (v_owned) THEN 'still_owned' ELSE 'rows_gone' END, i.rule, i.key, i.subject, i.rendered, NULL)::item_result
        FROM unnest(p_items[:coalesce(v_cut - 1, cardinality(p_items))]) WITH ORDINALITY i FULL JOIN (
            SELECT place, count(*) FROM unnest(v_places[:v_deleted]) place GROUP BY place) d (place, rows) ON d.place = i.ordinality
    ) || same_results(p_items[v_cut:], 'more', '{}', NULL);
EXCEPTION WHEN lock_not_available THEN
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.owned_places(r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[])
RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    v_places integer[];
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT i.ordinality FROM unnest($1) WITH ORDINALITY i WHERE %s)', owned_sql(r)) INTO v_places USING p_items;
    RETURN v_places;
END $$;
