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
RETURNS TABLE (event uuid, event_type text, created_at timestamptz, metadata jsonb, next_cursor text, min_age float8, items text[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_small CONSTANT integer := 8;
    -- The limit is meant for objects, and a row usually has an item for its rows beside the one for its object.
    v_size integer := (
        SELECT greatest(2 * p_limit / greatest(count(*), 1), c_small) FROM unnest(p_events) e WHERE e.items > c_small);
    v_min_age float8 := (SELECT m.min_age_seconds FROM declared_model m);
    v_grace interval := (SELECT p.grace FROM cleanup_policy p);
    v_derived text[] := ARRAY(SELECT r.id FROM model_rules r WHERE r.derived);
    v_reviewed boolean := review_is_current();
    v_in_doubt text[] := ARRAY(SELECT r.id FROM model_rules r WHERE needs_review(r.id));
    v_rules text[];
    v_kinds text[];
    v_stores text[];
    v_endings text[];
    v_keeps text[];
BEGIN
    -- Reading them once costs less than a look-up for each item.
    SELECT array_agg(r.id), array_agg(r.kind), array_agg(coalesce(r.store, r.records ->> 'store')), array_agg(r.ending), array_agg(r.keep::text)
    INTO v_rules, v_kinds, v_stores, v_endings, v_keeps FROM model_rules r;
    RETURN QUERY
    SELECT e.id, e.event_type, e.created_at, e.safe_metadata, n.prefix || page.following, v_min_age,
        coalesce(page.items[:v_size], ARRAY[page_item(NULL, NULL, NULL, NULL, NULL, 'rows', NULL)])
    FROM unnest(p_events) e, LATERAL (SELECT e.id || '/', in_grace(e, v_grace) OFFSET 0) n (prefix, early), LATERAL (
        SELECT (array_agg(c.number))[v_size + 1], array_agg(page_item(
            n.prefix || c.number::text,
            CASE WHEN c.rule = ANY (v_in_doubt) THEN 'needs_review' WHEN NOT v_reviewed THEN 'awaiting_scan' END,
            CASE WHEN r.has_object THEN c.rendered[1] END, r.store, NULL,
            CASE WHEN r.has_records THEN 'records' WHEN r.has_object AND is_prefix(c.rendered, r.ending) THEN 'prefix'
                WHEN r.has_object THEN 'object' ELSE 'rows' END,
            -- A sweep's objects were listed, and no template rendered them.
            CASE WHEN r.store IS NOT NULL AND e.cause <> 'sweep' THEN c.rule END))
        FROM (
            SELECT c.number, c.rule, c.rendered, CASE WHEN c.only_keeps IS NULL THEN array_position(v_rules, c.rule) END AS n
            FROM captured_items c
            WHERE c.event = e.id AND (NOT n.early OR c.rule = ANY (v_derived) AND NOT c.done_early)
                AND c.number >= coalesce(item_number(coalesce(p_cursors ->> e.id::text, e.safe_metadata #>> '{progress,cursor}')), 0)
            ORDER BY c.number LIMIT v_size + 1) c, LATERAL (
            SELECT v_stores[c.n], v_endings[c.n], v_kinds[c.n] = 'vectors', v_kinds[c.n] = 'files' AND CASE WHEN v_keeps[c.n] = '{}'
                THEN true ELSE NOT is_under_keep(c.rendered[1], v_keeps[c.n]::text[]) END) r (store, ending, has_records, has_object)
    ) page (following, items);
END $$;
