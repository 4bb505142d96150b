CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_lock_locators()
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE coalesce(
        'LOCK ' || (SELECT string_agg(DISTINCT r.source, ', ') FROM model_rules r WHERE r.locator IS NOT NULL)
            || ' IN ACCESS SHARE MODE',
        'SELECT');
END $$;

-- Those of the items that are gone, whose rule has left the model, or that are held back now.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_changed_items(p_items text[])
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_rules text[] := ARRAY(SELECT r.id FROM model_rules r WHERE NOT needs_review(r.id));
    v_in_grace uuid[] := early_events(ARRAY(SELECT DISTINCT item_event(item) FROM unnest(p_items) item));
BEGIN
    RETURN ARRAY(
        SELECT item FROM unnest(p_items) item
        WHERE item_event(item) = ANY (v_in_grace) OR NOT EXISTS (
            SELECT FROM captured_items c
            WHERE c.event = item_event(item) AND c.number = item_number(item) AND c.rule = ANY (v_rules) OFFSET 0));
END $$;

-- What names an object: the `keep` lists, the live rows under every `files` rule, items that are held back, and
-- those that have not been taken in and so may be. An item that is not held back counts against the limit with a NULL locator, except for a single key.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_locators(p_lows uuid[], p_highs uuid[], p_limit integer, p_items text[])
RETURNS TABLE (n bigint, locator text, store text, is_prefix boolean) LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_rule model_rules;
BEGIN
    RETURN QUERY
    WITH kept AS MATERIALIZED (
        SELECT k.locator, r.store, right(k.locator, 1) IN ('/', coalesce(r.ending, '/')) AS is_prefix, locator_key(k.locator) AS key
        FROM model_rules r, unnest(r.keep) k (locator))
    SELECT r.n, kept.locator, kept.store, kept.is_prefix
    FROM unnest(p_lows, p_highs) WITH ORDINALITY r (low, high, n) JOIN kept ON kept.key BETWEEN r.low AND r.high;

    FOR v_rule IN SELECT * FROM model_rules r WHERE r.locator IS NOT NULL LOOP
        RETURN QUERY EXECUTE format('SELECT f.n, f.locator COLLATE "default", $4, $5 FROM (%s) f (n, locator)', v_rule.in_ranges)
        USING p_lows, p_highs, p_limit, v_rule.store, v_rule.ending IS NOT NULL;
    END LOOP;

    IF may_hold_back() THEN
        RETURN QUERY SELECT * FROM waiting_locators(p_lows, p_highs, p_limit, p_items);
    END IF;
END $$;

-- The part of host_locators() that comes from deleted rows. Each event is judged once for each rule.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.waiting_locators(p_lows uuid[], p_highs uuid[], p_limit integer, p_items text[])
RETURNS TABLE (n bigint, locator text, store text, is_prefix boolean) LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_rules text[];
    v_stores text[];
    v_endings text[];
BEGIN
    SELECT array_agg(r.id), array_agg(r.store), array_agg(r.ending) INTO v_rules, v_stores, v_endings FROM model_rules r WHERE r.store IS NOT NULL;
    RETURN QUERY
    WITH found AS MATERIALIZED (
        SELECT r.n, r.low = r.high AS single, c.* FROM unnest(p_lows, p_highs) WITH ORDINALITY r (low, high, n), LATERAL (
            SELECT c.event, c.rule, c.rendered, c.event::text || '/' || c.number::text IN (SELECT unnest(p_items)) AS own
            FROM captured_items c WHERE c.key BETWEEN r.low AND r.high AND c.rule = ANY (v_rules)
            LIMIT CASE WHEN r.low <> r.high THEN p_limit END) c
    ), waiting AS MATERIALIZED (
        SELECT * FROM (SELECT DISTINCT f.event, f.rule FROM found f WHERE NOT f.own AND p_items IS NOT NULL OFFSET 0) f WHERE is_held_back(f.event, f.rule)
    ), judged AS MATERIALIZED (
        SELECT f.n, f.single, array_position(v_rules, f.rule) AS place,
            CASE WHEN p_items IS NULL OR NOT f.own AND (f.event, f.rule) IN (SELECT * FROM waiting) THEN f.rendered END AS rendered
        FROM found f)
    SELECT j.n, j.rendered[1], v_stores[j.place], is_prefix(j.rendered, v_endings[j.place]) FROM (
        SELECT * FROM judged WHERE NOT judged.single
        UNION ALL
        SELECT DISTINCT * FROM judged WHERE judged.single AND judged.rendered IS NOT NULL) j;

    RETURN QUERY
    WITH untaken AS MATERIALIZED (
        SELECT DISTINCT i.rendered[1] AS locator, array_position(v_rules, i.rule) AS place, locator_key(i.rendered[1]) AS key
        FROM untaken_items(v_rules) i)
    SELECT r.n, untaken.locator, v_stores[untaken.place], v_endings[untaken.place] IS NOT NULL
    FROM untaken JOIN unnest(p_lows, p_highs) WITH ORDINALITY r (low, high, n) ON untaken.key BETWEEN r.low AND r.high;
END $$;
