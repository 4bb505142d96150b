-- A model's side of what is remembered. An entry is an object, a value whose rows or vectors an owner or a link has kept, or, with a
-- `key`, one row that a mention has kept.

-- For the items that are done. It comes after they are forgotten, so that they do not count among an object's keepers.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.remember_kept(p_results knowledge_lifecycle.item_result[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_objects remembered[];
    v_values remembered[];
    v_removed uuid[];
BEGIN
    IF NOT EXISTS (SELECT FROM remembered) AND NOT EXISTS (SELECT FROM unnest(p_results) r WHERE is_spared(r.outcome)) THEN
        RETURN;
    END IF;
    SELECT array_agg(d.entry) FILTER (WHERE d.outcome = 'shared'), array_agg(d.entry) FILTER (WHERE d.has_rows_left),
        array_agg(d.thing) FILTER (WHERE is_removal(d.outcome))
    INTO v_objects, v_values, v_removed FROM (
        SELECT r.outcome, thing, r.outcome = 'still_owned' OR r.counts -> 'rows_linked' <> '0' AS has_rows_left,
            CASE WHEN is_spared(r.outcome) THEN
                to_remember(r.rule, thing, r.rendered, (SELECT e.organization_id FROM cleanup_events e WHERE e.id = r.event)) END AS entry
        FROM unnest(p_results) r, LATERAL (SELECT CASE WHEN r.counts ?| '{rows_deleted,emptied}' THEN r.key ELSE r.object END) t (thing)
        WHERE r.outcome IS NOT NULL) d;
    PERFORM remember_objects(v_objects, v_removed);
    PERFORM remember_values(v_values);
    PERFORM recheck_collections(p_results);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.remember_values(p_entries knowledge_lifecycle.remembered[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO remembered SELECT * FROM unnest(p_entries) m WHERE m.key_hash IS NOT NULL ORDER BY m.rule, m.key_hash ON CONFLICT DO NOTHING;
END $$;

-- Those of a rule's values that have a row which nothing keeps, or which only a scan can judge. Rows that are gone may
-- be in the middle of a reload, so their value gets an event too, which looks again after its grace period.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.freed_values(r knowledge_lifecycle.model_rules, p_entries knowledge_lifecycle.remembered[])
RETURNS SETOF knowledge_lifecycle.remembered LANGUAGE plpgsql AS $$
DECLARE
    v_gone uuid[];
    v_free uuid[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(i.key) FILTER (WHERE i.owned AND i.gone),
            array_agg(i.key) FILTER (WHERE NOT i.owned AND (i.gone OR EXISTS (
                SELECT FROM %1$s t WHERE %2$s AND NOT %4$s
                    AND NOT EXISTS (SELECT FROM remembered m WHERE m.rule = i.rule AND m.key_hash = %5$s OFFSET 0) OFFSET 0)))
        FROM (SELECT i.*, %3$s AS owned, NOT EXISTS (SELECT FROM %1$s t WHERE %2$s OFFSET 0) AS gone FROM unnest($1) i OFFSET 0) i',
        r.target, r.matches, owned_sql(r), kept_sql(r), coalesce(r.key_hash, 'NULL::uuid'))
    INTO v_gone, v_free
    USING ARRAY(SELECT (NULL, NULL, m.rule, m.rendered, m.key_hash, NULL, NULL, false, NULL)::captured_items FROM unnest(p_entries) m);
    -- Whatever their owner gets from now on is its own.
    PERFORM record_gone(r, ARRAY(SELECT m FROM unnest(p_entries) m WHERE m.key_hash = ANY (v_gone)));
    PERFORM forget_remembered(v_gone);
    RETURN QUERY SELECT * FROM unnest(p_entries) m WHERE m.key_hash = ANY (v_free);
END $$;

-- No rule will come back for rows that the application has deleted itself, and proofs are waiting for them.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.record_gone(r knowledge_lifecycle.model_rules, p_entries knowledge_lifecycle.remembered[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO cleanup_proofs (requested_at, claimed_at, object, erased, kind, cause, organization, outcome)
    SELECT DISTINCT now(), now(), item_key(r.claim, m.rendered), false, 'row', 'recheck', '', 'rows_gone' FROM unnest(p_entries) m;
END $$;

-- Whether the live rows of one rule can keep what another has remembered by its values.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.may_keep(keeper knowledge_lifecycle.model_rules, r knowledge_lifecycle.model_rules)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT keeper.claim IS NOT DISTINCT FROM r.claim OR r.kind = 'vectors' AND keeper.kind = 'vectors' AND keeper.source = ANY (r.guards)
$$;

-- A keeper that went in a gap may be alive, as in a partition that was detached. What it may keep is left to a sweep.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.blind_rules()
RETURNS TABLE (rule text, until timestamptz) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT r.id, max(g.last_at) FROM model_rules r, model_rules keeper, list_gaps() g
    WHERE keeper.claim IS NOT DISTINCT FROM r.claim AND g.table = ANY (r.guards || keeper.source) GROUP BY r.id;
END $$;

-- Turns entries into events, one for each table and tenant, and returns how many.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.release_remembered(p_entries knowledge_lifecycle.remembered[], p_cause text)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_seed text := gen_random_uuid();
    v_events integer;
BEGIN
    IF p_entries = '{}' THEN
        RETURN 0;
    END IF;
    p_entries := ARRAY(
        WITH blind AS MATERIALIZED (SELECT * FROM blind_rules())
        SELECT m FROM unnest(p_entries) m WHERE NOT EXISTS (SELECT FROM blind b WHERE b.rule = m.rule AND b.until >= m.since));
    DELETE FROM remembered m USING unnest(p_entries) e WHERE m.rule = e.rule AND m.key_hash = e.key_hash;
    WITH released AS (
        SELECT md5(v_seed || r.source || ' ' || m.tenant)::uuid AS event, m.tenant, r.source, r.claim, m.rule, m.rendered, count(*) AS rows
        FROM unnest(p_entries) m JOIN model_rules r ON r.id = m.rule GROUP BY m.tenant, r.source, r.claim, m.rule, m.rendered
    ), items AS (
        INSERT INTO captured_items (event, number, rule, rendered, key)
        SELECT d.event, row_number() OVER (), d.rule, d.rendered, item_key(d.claim, d.rendered) FROM released d)
    INSERT INTO cleanup_events (id, organization_id, source, rows, items, cause)
    SELECT d.event, d.tenant, d.source, sum(d.rows), count(*), p_cause FROM released d GROUP BY d.event, d.tenant, d.source;
    GET DIAGNOSTICS v_events = ROW_COUNT;
    RETURN v_events;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_recheck(p_entries knowledge_lifecycle.remembered[])
RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    RETURN release_remembered(ARRAY(
        SELECT freed FROM (
            SELECT r, array_agg(m) FROM unnest(p_entries) m JOIN model_rules r ON r.id = m.rule GROUP BY r.id) g (rule, entries), LATERAL (
            SELECT f FROM freed_objects(g.entries) f WHERE (g.rule).kind = 'files'
            UNION ALL
            SELECT f FROM freed_records(g.rule, g.entries) f WHERE (g.rule).kind = 'vectors'
            UNION ALL
            SELECT f FROM freed_values(g.rule, g.entries) f WHERE (g.rule).kind = 'rows') f (freed)), 'recheck');
END $$;
