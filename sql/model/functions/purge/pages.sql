-- An item's id is its event and its number.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.item_event(p_item text)
RETURNS uuid LANGUAGE sql IMMUTABLE AS $$ SELECT split_part(p_item, '/', 1)::uuid $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.item_number(p_item text)
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$ SELECT split_part(p_item, '/', 2)::bigint $$;

-- Small events get all their items, and the others share `p_limit` between them. Only an item of a `files` rule has a
-- locator, and not even that one if the rule has left the model or lists it under `keep`. An event in its long
-- grace period gets only the derived items that are left.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_pages(
    p_events knowledge_lifecycle.cleanup_events[], p_limit integer, p_cursors jsonb)
RETURNS TABLE (
    event uuid, event_type text, created_at timestamptz, metadata jsonb,
    next_cursor text, item text, obstacle text, locator text, store text, min_age float8, stamp text, kind text, rule text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_small CONSTANT integer := 8;
    v_size integer := (
        SELECT greatest(p_limit / greatest(count(*), 1), c_small) FROM unnest(p_events) e WHERE e.items > c_small);
    v_min_age float8 := (SELECT m.min_age_seconds FROM declared_model m);
    v_grace interval := (SELECT p.grace FROM cleanup_policy p);
    v_derived text[] := ARRAY(SELECT r.id FROM model_rules r WHERE r.derived);
    v_reviewed boolean := review_is_current();
    v_in_doubt text[] := ARRAY(SELECT r.id FROM model_rules r WHERE needs_review(r.id));
BEGIN
    RETURN QUERY
    SELECT e.id, e.event_type, e.created_at, e.safe_metadata, e.id || '/' || c.following, e.id || '/' || c.number,
        CASE WHEN c.rule = ANY (v_in_doubt) THEN 'needs_review' WHEN c.rule IS NOT NULL AND NOT v_reviewed THEN 'awaiting_scan' END,
        CASE WHEN r.store IS NOT NULL AND NOT r.kept THEN c.rendered[1] END, coalesce(r.store, r.vectors), v_min_age, NULL,
        CASE WHEN r.vectors IS NOT NULL THEN 'records'
            WHEN r.store IS NOT NULL AND NOT r.kept THEN CASE WHEN is_prefix(c.rendered, r.ending) THEN 'prefix' ELSE 'object' END ELSE 'rows' END,
        -- A sweep's objects were listed, and no template rendered them.
        CASE WHEN coalesce(r.store, r.vectors) IS NOT NULL AND e.cause <> 'sweep' THEN c.rule END
    FROM unnest(p_events) e LEFT JOIN LATERAL (
        SELECT page.*, nth_value(page.number, v_size + 1) OVER () AS following
        FROM (
            SELECT c.number, c.rule, c.rendered, c.only_keeps FROM captured_items c
            WHERE c.event = e.id AND (NOT in_grace(e, v_grace) OR c.rule = ANY (v_derived) AND NOT c.done_early)
                AND c.number >= coalesce(item_number(coalesce(p_cursors ->> e.id::text, e.safe_metadata #>> '{progress,cursor}')), 0)
            ORDER BY c.number LIMIT v_size + 1) page
        LIMIT v_size) c ON true
    LEFT JOIN LATERAL (
        SELECT CASE r.keep WHEN '{}' THEN false ELSE is_under_keep(c.rendered[1], r.keep) END AS kept, r.ending, r.store,
            r.records ->> 'store' AS vectors
        FROM model_rules r WHERE r.id = c.rule AND c.only_keeps IS NULL OFFSET 0) r ON true;
END $$;
