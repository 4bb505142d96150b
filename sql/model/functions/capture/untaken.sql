-- Reading what has not been taken in yet. A row is live, captured or taken in, and one snapshot must see it as one of the
-- three. So whoever looks for what is held back also renders the captures, which the claims keep few.

-- For a step of the cycle. If a large delete has just committed, the step gives way to taking that in.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.few_captures()
RETURNS knowledge_lifecycle.captures[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM captures) THEN
        RETURN '{}';
    ELSIF (SELECT sum(greatest(c.rows, listed_items(c.source, pg_column_size(c.cells)))) FROM captures c WHERE c.cause <> 'chain') > 10000 THEN
        RAISE serialization_failure;
    END IF;
    RETURN ARRAY(SELECT c FROM captures c WHERE c.cause <> 'chain');
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.items_in(p_captures knowledge_lifecycle.captures[])
RETURNS TABLE (tenant text, subject uuid, rule text, claim text, rendered text[]) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
DECLARE
    g record;
BEGIN
    FOR g IN SELECT * FROM intake_queries(p_captures, 'items') LOOP
        RETURN QUERY EXECUTE format(
            'WITH %s SELECT r.tenant COLLATE "default", r.subject, r.rule, r.claim, r.rendered COLLATE "default" FROM (%s) r',
            g.relations, g.query)
        USING g.captures;
    END LOOP;
END $$;

-- For a step of the cycle: the items of these rules. Each table's captures need a query, so the others are not read.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.untaken_items(p_rules text[])
RETURNS TABLE (rule text, claim text, rendered text[]) LANGUAGE plpgsql STABLE ROWS 10 AS $$
DECLARE
    v_captures captures[] := few_captures();
BEGIN
    IF v_captures <> '{}' THEN
        RETURN QUERY
        SELECT i.rule, i.claim, i.rendered FROM items_in(ARRAY(
            SELECT c FROM unnest(v_captures) c
            WHERE c.source IN (SELECT t.identity FROM model_tables t JOIN model_rules r ON r.source = t.name WHERE r.id = ANY (p_rules)))) i
        WHERE i.rule = ANY (p_rules);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.untaken_keys(p_claim text)
RETURNS SETOF uuid LANGUAGE plpgsql STABLE ROWS 10 AS $$
BEGIN
    RETURN QUERY SELECT item_key(u.claim, u.rendered) FROM untaken_items(ARRAY(SELECT r.id FROM model_rules r WHERE r.claim = p_claim)) u;
END $$;

-- All captures, in arrays of a bounded size.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.capture_runs()
RETURNS SETOF knowledge_lifecycle.captures[] LANGUAGE sql STABLE AS $$
    SELECT array_agg(s.capture) FROM (
        SELECT c AS capture, sum(pg_column_size(c.cells) + 200) OVER (ROWS UNBOUNDED PRECEDING) / 16000000 AS run
        FROM knowledge_lifecycle.captures c) s
    GROUP BY s.run
$$;

-- Every item that awaits its cleanup. `event` is NULL for one that has not been taken in.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.pending_items()
RETURNS TABLE (event uuid, subject uuid, rule text, rendered text[]) LANGUAGE sql STABLE AS $$
    SELECT c.event, c.subject, c.rule, c.rendered FROM knowledge_lifecycle.captured_items c
    UNION ALL
    SELECT NULL, i.subject, i.rule, i.rendered FROM knowledge_lifecycle.capture_runs() run, knowledge_lifecycle.items_in(run) i
$$;

-- What the queue's counts lack: one event for each statement, and its rows.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_untaken(OUT events bigint, OUT rows bigint, OUT since timestamptz)
LANGUAGE sql STABLE AS $$
    -- The slices of a long list are no first page.
    SELECT greatest(count(*) FILTER (WHERE c.page = 0), least(count(*), 1)), coalesce(sum(c.rows), 0), min(c.at)
    FROM knowledge_lifecycle.captures c
$$;
