-- One transaction's share of the cleanup, as one row for each event. complete() explains the columns.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_purge(
    p_events knowledge_lifecycle.cleanup_events[], p_closing uuid[],
    p_item_events uuid[], p_items text[], p_stamps text[], p_outcomes text[], p_budget integer, p_objects text[])
RETURNS TABLE (event uuid, state text, items jsonb, counts jsonb) LANGUAGE plpgsql AS $$
DECLARE
    v_events uuid[] := ARRAY(SELECT e.id FROM unnest(p_events) e);
    v_early uuid[] := ARRAY(SELECT e.id FROM unnest(p_events) e WHERE in_grace(e, (SELECT p.grace FROM cleanup_policy p)));
    v_derived text[] := ARRAY(SELECT r.id FROM model_rules r WHERE r.derived);
    v_items captured_items[];
    v_outcomes text[];
    v_objects uuid[];
    v_results item_result[];
BEGIN
    -- An item without an outcome is one whose object stays for now. In its event's first run, only a derived one is due.
    SELECT array_agg(c.item), array_agg(i.outcome), array_agg(i.object::uuid) INTO v_items, v_outcomes, v_objects
    FROM unnest(p_item_events, p_items, p_outcomes, p_objects) i (event, id, outcome, object), LATERAL (
        SELECT c.rule, c FROM captured_items c WHERE c.event = i.event AND c.number = item_number(i.id) OFFSET 0) c (rule, item)
    WHERE i.outcome IS NOT NULL AND (i.event IN (SELECT unnest(v_events))) IS TRUE
        AND (i.event NOT IN (SELECT unnest(v_early)) OR c.rule = ANY (v_derived));

    PERFORM set_config('knowledge_lifecycle.purging', 'on', true);
    v_results := ARRAY(SELECT r FROM purge_items(v_items, v_outcomes, p_budget) r);
    PERFORM set_config('knowledge_lifecycle.purging', '', true);
    v_results := keep_for_second_run(v_results, v_early);
    PERFORM record_proofs(v_results, v_items, v_objects);
    PERFORM settle_derived_removals(v_results);
    PERFORM plan_second_runs(v_results, p_events, v_derived);
    PERFORM note_ends_of_links(v_results);
    PERFORM forget_items(v_results);
    PERFORM remember_kept(v_results, v_items, v_objects);
    v_results := settle_progress(v_events, v_results, v_items, v_objects);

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
            SELECT r.event, c.key, sum(c.value::bigint) FROM unnest(v_results) r, jsonb_each(r.counts) c
            WHERE c.value <> '0' AND c.key NOT IN ('ahead', 'emptied') GROUP BY r.event, c.key) total
        GROUP BY total.event
    ) counted (id, counts) USING (id);
END $$;

-- The items of each rule in turn. `p_outcomes` says what has become of their objects.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.purge_items(
    p_items knowledge_lifecycle.captured_items[], p_outcomes text[], p_budget integer)
RETURNS SETOF knowledge_lifecycle.item_result LANGUAGE plpgsql AS $$
DECLARE
    v_until timestamptz := clock_timestamp() + interval '250 ms';
    v_budget integer := p_budget;
    v_worked boolean := false;
    v_results item_result[];
    r model_rules;
    g record;
BEGIN
    RETURN QUERY
    SELECT i.event, i.number, NULL, jsonb_build_object('items_skipped', (i.only_keeps = 'edited')::integer), NULL::uuid[],
        CASE i.only_keeps WHEN 'edited' THEN 'skipped' END
    FROM unnest(p_items) i WHERE i.only_keeps IS NOT NULL;
    FOR g IN
        SELECT (i.item).rule, array_agg(i.item ORDER BY i.place) AS items, array_agg(i.outcome ORDER BY i.place) AS outcomes
        FROM (SELECT unnest(p_items), unnest(p_outcomes), generate_subscripts(p_items, 1)) i (item, outcome, place)
        WHERE (i.item).only_keeps IS NULL
        GROUP BY 1 ORDER BY (SELECT u.turn FROM model_rules u WHERE u.id = min((i.item).rule)), min(i.place)
    LOOP
        r := (SELECT u FROM model_rules u WHERE u.id = g.rule);
        IF r.kind = 'vectors' THEN
            RETURN QUERY SELECT * FROM records_results(g.items, g.outcomes);
        ELSIF r.kind IS DISTINCT FROM 'rows' THEN
            RETURN QUERY
            SELECT (i.item).event, (i.item).number, NULL,
                jsonb_build_object(CASE o.outcome WHEN 'skipped' THEN 'items_skipped' WHEN 'keep' THEN 'objects_shared'
                    WHEN 'never_seen' THEN 'objects_missing' WHEN 'unverified' THEN 'objects_deleted'
                    ELSE 'objects_' || o.outcome END, 1), NULL::uuid[], o.outcome
            FROM (SELECT unnest(g.items), unnest(g.outcomes)) i (item, outcome), LATERAL (
                SELECT CASE WHEN r.id IS NULL AND i.outcome = 'none' THEN 'skipped'
                    WHEN i.outcome IN ('none', 'shared') AND is_under_keep((i.item).rendered[1], ARRAY(
                        SELECT unnest(u.keep) FROM model_rules u WHERE u.store = r.store)) THEN 'keep'
                    ELSE i.outcome END) o (outcome);
        ELSIF awaits_approval(r) OR v_worked AND (v_budget <= 0 OR clock_timestamp() > v_until) THEN
            RETURN QUERY
            SELECT i.event, i.number, (SELECT CASE WHEN awaits_approval(r) THEN 'awaiting_approval' ELSE 'more' END), '{}'::jsonb,
                NULL::uuid[], NULL
            FROM unnest(g.items) i;
        ELSE
            SELECT array_agg((p.event, p.number, p.state,
                    coalesce(p.counts, '{}') || jsonb_build_object('rows_deleted', p.deleted), p.children, p.outcome)::item_result),
                v_budget - sum(p.deleted), v_worked OR sum(p.deleted) > 0
            INTO v_results, v_budget, v_worked FROM purge_rows(r, g.items, v_budget, v_until, NOT v_worked) p;
            RETURN QUERY SELECT * FROM unnest(v_results);
        END IF;
    END LOOP;
END $$;

-- Drops the values of the items that are done, and remembers the rows that only a mention has kept.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.forget_items(p_results knowledge_lifecycle.item_result[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_rows tid[];
BEGIN
    IF EXISTS (SELECT FROM mention_questions) THEN
        WITH answered AS (
            DELETE FROM mention_questions q USING unnest(p_results) r
            WHERE r.state IS NULL AND q.event = r.event AND q.number = r.number RETURNING q.*)
        INSERT INTO remembered AS m (rule, key, key_hash, rendered, tenant, checked_at)
        SELECT DISTINCT ON (a.rule, a.key_hash) a.rule, a.key, a.key_hash,
            (SELECT c.rendered FROM captured_items c WHERE c.event = a.event AND c.number = a.number),
            (SELECT e.organization_id FROM cleanup_events e WHERE e.id = a.event), a.answered_at
        FROM answered a WHERE a.mentioned AND NOT a.of_child
        ON CONFLICT (rule, key_hash) DO UPDATE SET rendered = excluded.rendered WHERE m.rendered <> excluded.rendered;
    END IF;
    v_rows := ARRAY(
        SELECT (SELECT c.ctid FROM captured_items c WHERE c.event = r.event AND c.number = r.number FOR UPDATE)
        FROM unnest(p_results) r WHERE r.state IS NULL);
    -- A row that key_items() changed while we waited for its lock shows only in a new snapshot.
    DELETE FROM captured_items WHERE ctid = ANY (v_rows);
END $$;
