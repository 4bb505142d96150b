-- Removes the rows of items, for the events that the owner holds, and adds to their receipts. The four arrays give
-- each item's event, id, stamp and what became of its object, which is NULL if the object stays. `p_closing` are the
-- events that have reached their last page, and `p_budget` is about how many rows may go. `p_objects` has the
-- fingerprint of each item's object, where that is known, for the proofs, and `p_stores` that of its store if it has a rule.
--   succeeded   the events of which nothing is left
--   unfinished  maps each other event that is still held to its `state` and `items`, as host_purge() gives them
--   counts      what was added to the receipts, in total
CREATE OR REPLACE FUNCTION knowledge_lifecycle.complete(
    p_owner text, p_fence text, p_events uuid[], p_closing uuid[],
    p_item_events uuid[], p_items text[], p_stamps text[], p_outcomes text[], p_budget integer, p_objects text[], p_stores text[],
    OUT succeeded uuid[], OUT unfinished jsonb, OUT counts jsonb)
LANGUAGE plpgsql AS $$
DECLARE
    v_events @events@[] := held_events(p_owner, p_fence, p_events);
    v_outcomes text[] := host_doubt_absences(v_events, p_items, p_outcomes, p_objects, p_stores);
    v_progressed uuid[];
    v_receipts jsonb;
BEGIN
    WITH purged AS MATERIALIZED (
        SELECT p.*, p.state IS NOT DISTINCT FROM 'gone' AS gone FROM host_purge(
            v_events, p_closing, p_item_events, p_items, p_stamps, v_outcomes, p_budget, p_objects) p)
    SELECT coalesce(array_agg(p.event) FILTER (WHERE p.gone), '{}'),
        coalesce(array_agg(p.event) FILTER (
            WHERE NOT p.gone AND (p.counts <> '{}' OR p.state = 'more' OR p.items @@ '$.* == "more"')), '{}'),
        coalesce(jsonb_object_agg(p.event, jsonb_build_object('state', p.state, 'items', coalesce(p.items, '{}')))
            FILTER (WHERE NOT p.gone), '{}'),
        jsonb_object_agg(p.event, p.counts),
        (SELECT coalesce(jsonb_object_agg(total.key, total.sum), '{}') FROM (
            SELECT c.key, sum(c.value::bigint) FROM purged p, jsonb_each(p.counts) c
            WHERE jsonb_typeof(c.value) = 'number' GROUP BY c.key) total)
    INTO succeeded, v_progressed, unfinished, v_receipts, counts FROM purged p;

    PERFORM record_receipts(p_owner, p_fence, succeeded, v_progressed, v_receipts);
    -- At the commit, the host's deferred triggers would run as the worker's login and write their errors to the log.
    SET CONSTRAINTS ALL IMMEDIATE;
    PERFORM require_no_fault();
END $$;

-- Does what complete() does and rolls it back, to learn whether it would work. Returns the seconds that it took.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.rehearse(
    p_owner text, p_fence text, p_events uuid[], p_closing uuid[],
    p_item_events uuid[], p_items text[], p_stamps text[], p_outcomes text[], p_budget integer, p_objects text[], p_stores text[])
RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    v_started timestamptz := clock_timestamp();
BEGIN
    PERFORM complete(p_owner, p_fence, p_events, p_closing, p_item_events, p_items, p_stamps, p_outcomes, p_budget, p_objects, p_stores);
    RAISE SQLSTATE 'KL200';
EXCEPTION WHEN SQLSTATE 'KL200' THEN
    RETURN date_part('epoch', clock_timestamp() - v_started);
END $$;
