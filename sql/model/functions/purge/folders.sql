-- Prefixes, which come from rules with `under` and from entries of `keep` that end in a slash.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_prefix_endings()
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(string_agg(DISTINCT e.ending, ''), '') FROM model_rules r, LATERAL (
            SELECT r.ending UNION ALL SELECT '/' FROM unnest(r.keep) entry WHERE right(entry, 1) = '/') e (ending));
END $$;

-- For the values of an item whose rule has this ending. An object that a sweep has listed has a second value, since
-- any `files` rule may carry it.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_prefix(p_rendered text[], p_ending text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT (right(p_rendered[1], 1) = p_ending AND cardinality(p_rendered) = 1) IS TRUE $$;

-- Whether the list has the locator as it is written, or a folder above it.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_under_keep(p_locator text, p_keep text[])
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT EXISTS (
        SELECT FROM unnest(p_keep) entry
        WHERE entry = p_locator OR right(entry, 1) = '/' AND starts_with(p_locator COLLATE "C", entry) AND strpos(p_locator, '/../') = 0)
$$;

-- Uses up what was noted of the items that are done, and returns the results with the counts that are still to be added
-- to the receipts. It comes after the items are forgotten and what they left is remembered.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.settle_progress(p_events uuid[], p_results knowledge_lifecycle.item_result[])
RETURNS knowledge_lifecycle.item_result[] LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM item_progress p WHERE p.event = ANY (p_events)) THEN
        RETURN p_results;
    END IF;
    WITH done AS (
        DELETE FROM item_progress p WHERE p.event = ANY (p_events)
            AND NOT EXISTS (SELECT FROM captured_items c WHERE c.event = p.event AND c.number = item_number(p.item) OFFSET 0)
        RETURNING item_number(p.item) AS number, p.*
    ), watched AS (
        UPDATE remembered m SET kept_by = d.keepers
        FROM done d JOIN unnest(p_results) c USING (event, number)
        WHERE d.keepers IS NOT NULL AND m.rule = c.rule AND m.key_hash = c.object)
    SELECT coalesce(array_agg((r.event, r.number, r.state,
        CASE WHEN d.kept > 0 AND r.outcome = 'shared' THEN jsonb_build_object('objects_shared', d.kept)
            WHEN d.deleted + d.version_kept > 0 AND r.outcome IN ('deleted', 'version_kept') THEN '{}' ELSE r.counts END,
        r.children, r.outcome, r.rule, r.key, r.subject, r.rendered, r.object)::item_result), '{}')
    INTO p_results FROM unnest(p_results) r LEFT JOIN done d USING (event, number);
    RETURN p_results;
END $$;
