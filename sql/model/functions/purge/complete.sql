-- One transaction's share of the cleanup, as one row for each event. complete() explains the columns.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_purge(
    p_events knowledge_lifecycle.cleanup_events[], p_closing uuid[],
    p_item_events uuid[], p_items text[], p_stamps text[], p_outcomes text[], p_budget integer, p_objects text[])
RETURNS TABLE (event uuid, state text, items jsonb, counts jsonb) LANGUAGE plpgsql AS $$
DECLARE
    v_events uuid[] := ARRAY(SELECT e.id FROM unnest(p_events) e);
    v_early uuid[] := early_events(v_events);
    v_derived text[] := ARRAY(SELECT r.id FROM model_rules r WHERE r.derived);
    v_until timestamptz := clock_timestamp() + interval '250 ms';
    v_deleted bigint := 0;
    v_results item_result[] := '{}';
    v_more item_result[];
    g record;
BEGIN
    PERFORM set_config('knowledge_lifecycle.purging', 'on', true);
    -- An item without an outcome is one whose object stays for now. In its event's first run, only a derived one is due.
    FOR g IN
        SELECT c.rule, c.only_keeps, array_agg(c.item) AS items, array_agg(i.outcome) AS outcomes, array_agg(i.object::uuid) AS objects
        FROM unnest(p_item_events, p_items, p_outcomes, p_objects) WITH ORDINALITY i (event, id, outcome, object, place), LATERAL (
            SELECT c.rule, c.only_keeps, c FROM captured_items c WHERE c.event = i.event AND c.number = item_number(i.id) OFFSET 0
        ) c (rule, only_keeps, item)
        WHERE i.outcome IS NOT NULL AND (i.event IN (SELECT unnest(v_events))) IS TRUE
            AND (i.event NOT IN (SELECT unnest(v_early)) OR c.rule = ANY (v_derived))
        GROUP BY 1, 2 ORDER BY (SELECT u.turn FROM model_rules u WHERE u.id = c.rule), min(i.place)
    LOOP
        v_more := purge_items(g.rule, g.only_keeps, g.items, g.outcomes, g.objects, (p_budget - v_deleted)::integer, v_until, v_deleted = 0);
        v_results := v_results || v_more;
        v_deleted := v_deleted + coalesce((SELECT sum((r.counts -> 'rows_deleted')::bigint) FROM unnest(v_more) r), 0);
    END LOOP;
    PERFORM set_config('knowledge_lifecycle.purging', '', true);

    v_results := keep_for_second_run(v_results, v_early);
    PERFORM record_proofs(v_results);
    PERFORM settle_derived_removals(v_results);
    PERFORM plan_second_runs(v_results, p_events, v_derived);
    PERFORM note_ends_of_links(v_results);
    PERFORM forget_items(v_results);
    PERFORM remember_kept(v_results);
    v_results := settle_progress(v_events, v_results);

    -- Of two transactions that finish an event between them, the later one must see that nothing is left.
    PERFORM FROM cleanup_events e WHERE e.id = ANY (ARRAY(SELECT unnest(v_events) INTERSECT SELECT unnest(p_closing)))
    ORDER BY e.id FOR NO KEY UPDATE;
    PERFORM end_first_run(ARRAY(SELECT unnest(v_early) INTERSECT SELECT unnest(p_closing)));
    RETURN QUERY
    SELECT e.id,
        CASE WHEN e.id IN (SELECT unnest(p_closing))
            AND NOT EXISTS (SELECT FROM captured_items c WHERE c.event = e.id OFFSET 0) THEN 'gone' END,
        left_over.items, coalesce(counted.counts, '{}')
    FROM unnest(v_events) e (id)
    LEFT JOIN (
        SELECT r.event, jsonb_object_agg(r.event || '/' || r.number, r.state)
        FROM unnest(v_results) r WHERE r.state <> 'done_early' GROUP BY r.event
    ) left_over (id, items) USING (id)
    LEFT JOIN (
        SELECT total.event, jsonb_object_agg(total.key, total.sum) FROM (
            SELECT r.event, c.key, sum(c.value::bigint * r.items)
            FROM (SELECT r.event, r.counts, count(*) AS items FROM unnest(v_results) r GROUP BY 1, 2) r, jsonb_each(r.counts) c
            WHERE c.value <> '0' AND c.key NOT IN ('ahead', 'emptied') GROUP BY r.event, c.key) total
        GROUP BY total.event
    ) counted (id, counts) USING (id);
END $$;

-- The items of one rule. `p_outcomes` says what has become of their objects, and `p_is_first` that the transaction has
-- deleted nothing yet.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.purge_items(
    p_rule text, p_only_keeps text, p_items knowledge_lifecycle.captured_items[], p_outcomes text[], p_objects uuid[],
    p_budget integer, p_until timestamptz, p_is_first boolean)
RETURNS knowledge_lifecycle.item_result[] LANGUAGE plpgsql AS $$
DECLARE
    r model_rules := (SELECT u FROM model_rules u WHERE u.id = p_rule);
BEGIN
    IF p_only_keeps = 'edited' THEN
        RETURN same_results(p_items, NULL, '{"items_skipped": 1}', 'skipped');
    ELSIF p_only_keeps IS NOT NULL THEN
        RETURN same_results(p_items, NULL, '{}', NULL);
    ELSIF r.kind = 'vectors' THEN
        RETURN records_results(p_items, p_outcomes, p_objects);
    ELSIF r.kind IS DISTINCT FROM 'rows' THEN
        RETURN files_results(r, p_items, p_outcomes, p_objects);
    ELSIF awaits_approval(r) THEN
        RETURN same_results(p_items, 'awaiting_approval', '{}', NULL);
    ELSIF NOT p_is_first AND (p_budget <= 0 OR clock_timestamp() > p_until) THEN
        RETURN same_results(p_items, 'more', '{}', NULL);
    END IF;
    RETURN purge_rows(r, p_items, p_budget, p_until, p_is_first);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.same_results(
    p_items knowledge_lifecycle.captured_items[], p_state text, p_counts jsonb, p_outcome text)
RETURNS knowledge_lifecycle.item_result[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT (i.event, i.number, p_state, p_counts, NULL, p_outcome, i.rule, i.key, i.subject, i.rendered, NULL)::item_result
        FROM unnest(p_items) i);
END $$;

-- For a `files` rule, or for NULL if the items' rule has left the model.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.files_results(
    r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[], p_outcomes text[], p_objects uuid[])
RETURNS knowledge_lifecycle.item_result[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_counts CONSTANT jsonb := (
        SELECT jsonb_object_agg(o.outcome, jsonb_build_object(CASE o.outcome WHEN 'skipped' THEN 'items_skipped'
            WHEN 'keep' THEN 'objects_shared' WHEN 'never_seen' THEN 'objects_missing' WHEN 'unverified' THEN 'objects_deleted'
            ELSE 'objects_' || o.outcome END, 1))
        FROM (SELECT DISTINCT unnest(p_outcomes || '{skipped,keep}')) o (outcome));
    v_keep text[] := ARRAY(SELECT unnest(u.keep) FROM model_rules u WHERE u.store = r.store);
BEGIN
    RETURN ARRAY(
        SELECT (i.event, i.number, NULL, c_counts -> o.outcome, NULL, o.outcome, i.rule, i.key, i.subject, i.rendered, i.object)::item_result
        FROM unnest(p_outcomes, p_objects, p_items) i (outcome, object), LATERAL (
            SELECT CASE WHEN r.id IS NULL AND i.outcome = 'none' THEN 'skipped'
                WHEN i.outcome IN ('none', 'shared') AND is_under_keep(i.rendered[1], v_keep) THEN 'keep'
                ELSE i.outcome END) o (outcome));
END $$;

-- Drops the values of the items that are done, and remembers the rows that only a mention has kept.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.forget_items(p_results knowledge_lifecycle.item_result[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_rows tid[];
    v_deleted integer;
BEGIN
    IF EXISTS (SELECT FROM mention_questions) THEN
        WITH answered AS (
            DELETE FROM mention_questions q USING unnest(p_results) r
            WHERE r.state IS NULL AND q.event = r.event AND q.number = r.number RETURNING q.*, r.rendered)
        INSERT INTO remembered AS m (rule, key, key_hash, rendered, tenant, checked_at)
        SELECT DISTINCT ON (a.rule, a.key_hash) a.rule, a.key, a.key_hash, a.rendered,
            (SELECT e.organization_id FROM cleanup_events e WHERE e.id = a.event), a.answered_at
        FROM answered a WHERE a.mentioned AND NOT a.of_child
        ON CONFLICT (rule, key_hash) DO UPDATE SET rendered = excluded.rendered WHERE m.rendered <> excluded.rendered;
    END IF;
    -- A row that key_items() changed while we waited for its lock shows only in a new snapshot.
    LOOP
        v_rows := ARRAY(
            SELECT c.ctid FROM unnest(p_results) r,
                LATERAL (SELECT c.ctid FROM captured_items c WHERE c.event = r.event AND c.number = r.number OFFSET 0) c
            WHERE r.state IS NULL);
        DELETE FROM captured_items WHERE ctid = ANY (v_rows);
        GET DIAGNOSTICS v_deleted = ROW_COUNT;
        EXIT WHEN v_deleted = cardinality(v_rows);
    END LOOP;
END $$;
