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
    v_grace interval := (SELECT p.grace FROM cleanup_policy p);
    v_events uuid[] := ARRAY(SELECT DISTINCT item_event(item) FROM unnest(p_items) item);
    v_in_grace uuid[] := ARRAY(SELECT e.id FROM cleanup_events e WHERE e.id = ANY (v_events) AND in_grace(e, v_grace));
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
        RETURN QUERY
        SELECT r.n, found.locator, found.store, found.is_prefix
        FROM unnest(p_lows, p_highs) WITH ORDINALITY r (low, high, n), LATERAL (
            SELECT CASE WHEN c.waits THEN c.rendered[1] END, c.store, is_prefix(c.rendered, c.ending) FROM (
                SELECT c.rendered, u.store, u.ending,
                    CASE WHEN p_items IS NULL THEN true WHEN c.own THEN false ELSE is_held_back(c.event, c.rule) END
                FROM (
                    SELECT c.event, c.rule, c.rendered, c.event || '/' || c.number IN (SELECT unnest(p_items))
                    FROM captured_items c WHERE r.low <> r.high AND c.key BETWEEN r.low AND r.high
                    UNION ALL
                    -- No limit cuts a single key short, so its equal items are judged once.
                    SELECT DISTINCT c.event, c.rule, c.rendered, c.event || '/' || c.number IN (SELECT unnest(p_items))
                    FROM captured_items c WHERE r.low = r.high AND c.key = r.low) c (event, rule, rendered, own)
                LEFT JOIN LATERAL (SELECT u.store, u.ending FROM model_rules u WHERE u.id = c.rule OFFSET 0) u ON true
                OFFSET 0) c (rendered, store, ending, waits)
            WHERE c.store IS NOT NULL AND (c.waits OR r.low <> r.high) LIMIT p_limit) found (locator, store, is_prefix);
        RETURN QUERY
        WITH untaken AS MATERIALIZED (
            SELECT DISTINCT i.rendered[1] AS locator, u.store, u.ending IS NOT NULL AS is_prefix, locator_key(i.rendered[1]) AS key
            FROM items_in(few_captures()) i JOIN model_rules u ON u.id = i.rule AND u.store IS NOT NULL)
        SELECT r.n, untaken.locator, untaken.store, untaken.is_prefix
        FROM untaken JOIN unnest(p_lows, p_highs) WITH ORDINALITY r (low, high, n) ON untaken.key BETWEEN r.low AND r.high;
    END IF;
END $$;
