-- What follows once the daemon has been to a store of vectors.

-- Adds to the receipts of those events that the owner still holds. `p_counts` maps each event to what is added.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.count_removed(p_owner text, p_fence text, p_counts jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM record_receipts(p_owner, p_fence, '{}', ARRAY(
        SELECT e.id FROM cleanup_events e
        WHERE e.id = ANY (ARRAY(SELECT jsonb_object_keys(p_counts)::uuid)) AND is_held(e, p_owner, p_fence)
        ORDER BY e.id FOR NO KEY UPDATE), p_counts);
END $$;

-- A proof knows records as it knows rows: what a rule finds is gone, or is still owned. `emptied` says that the item
-- removed something, and stays out of the receipt.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.records_results(p_items knowledge_lifecycle.captured_items[], p_outcomes text[], p_objects uuid[])
RETURNS knowledge_lifecycle.item_result[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT (i.event, i.number,
            -- The daemon has done nothing for it, which only a first run can leave at that.
            CASE WHEN i.outcome = 'none' AND early_events(ARRAY[i.event]) = '{}' THEN 'more' END,
            jsonb_build_object('emptied', (i.outcome = 'deleted')::integer, 'still_owned', (i.outcome = 'shared')::integer,
                'objects_abandoned', (i.outcome = 'abandoned')::integer),
            NULL,
            CASE WHEN i.outcome IN ('deleted', 'missing') THEN 'rows_gone' WHEN i.outcome = 'shared' THEN 'still_owned' ELSE nullif(i.outcome, 'none') END,
            i.rule, i.key, i.subject, i.rendered, i.object)::item_result
        FROM unnest(p_outcomes, p_objects, p_items) i (outcome, object));
END $$;

-- Those of a rule's remembered values that nothing keeps. One that a record's second owner kept is among them each day,
-- since only the store knows that owner.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.freed_records(r knowledge_lifecycle.model_rules, p_entries knowledge_lifecycle.remembered[])
RETURNS SETOF knowledge_lifecycle.remembered LANGUAGE plpgsql AS $$
DECLARE
    v_free uuid[] := ARRAY(
        SELECT s.key FROM records_standing(r, ARRAY(
            SELECT (NULL, NULL, m.rule, m.rendered, m.key_hash, NULL, NULL, false, NULL)::captured_items FROM unnest(p_entries) m)) s
        WHERE s.standing IS DISTINCT FROM 'still_owned');
BEGIN
    RETURN QUERY SELECT * FROM unnest(p_entries) m WHERE m.key_hash = ANY (v_free);
END $$;

-- The rows of these items may have been the last to keep their collections, whose next check is therefore due at once.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.recheck_collections(p_results knowledge_lifecycle.item_result[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE remembered m SET checked_at = '-infinity' WHERE m.ctid = ANY (ARRAY(
        SELECT m.ctid FROM remembered m WHERE m.key_hash = ANY (ARRAY(
            SELECT DISTINCT item_key(dropping.claim, i.rendered[1:1]) FROM model_rules dropping, model_rules r, unnest(p_results) i
            WHERE drops(dropping) AND r.source = ANY (dropping.guards) AND NOT drops(r) AND i.rule = r.id))
        FOR UPDATE SKIP LOCKED));
END $$;
