-- Notes how far some items have got, for the events that the owner holds, and returns all that is noted of them. The
-- counts are totals, so a repeated call changes nothing. What they grow by is added to the receipts.
--   began                  the daemon's time in seconds, from before its first delete below the item's prefix
--   deleted, version_kept  the objects below the prefix that have had this outcome
--   kept                   the objects that its last pass has left
--   keepers                the locator keys of whatever may be keeping them, or none if those are too many
CREATE OR REPLACE FUNCTION knowledge_lifecycle.note_progress(p_owner text, p_fence text, p_notes jsonb)
RETURNS SETOF knowledge_lifecycle.item_progress LANGUAGE plpgsql AS $$
DECLARE
    v_notes item_progress[] := ARRAY(SELECT n FROM jsonb_populate_recordset(NULL::item_progress, p_notes) n);
    v_held uuid[] := ARRAY(
        SELECT e.id FROM @events@ e WHERE e.id = ANY (ARRAY(SELECT n.event FROM unnest(v_notes) n)) AND is_held(e, p_owner, p_fence));
    v_events uuid[];
    v_counts jsonb;
BEGIN
    WITH growth AS (
        SELECT n.event, c.name, sum(c.more) AS more
        FROM unnest(v_notes) n
        LEFT JOIN LATERAL (SELECT * FROM item_progress p WHERE p.event = n.event AND p.item = n.item OFFSET 0) p ON true,
            LATERAL (VALUES ('objects_deleted', n.deleted - coalesce(p.deleted, 0)),
                ('objects_version_kept', n.version_kept - coalesce(p.version_kept, 0))) c (name, more)
        WHERE n.event = ANY (v_held) AND c.more > 0 GROUP BY n.event, c.name)
    SELECT array_agg(g.event), jsonb_object_agg(g.event, g.counts) INTO v_events, v_counts
    FROM (SELECT g.event, jsonb_object_agg(g.name, g.more) AS counts FROM growth g GROUP BY g.event) g;

    RETURN QUERY
    INSERT INTO item_progress AS p SELECT * FROM unnest(v_notes) n WHERE n.event = ANY (v_held)
    ON CONFLICT (event, item) DO UPDATE SET began = coalesce(p.began, excluded.began), deleted = greatest(p.deleted, excluded.deleted),
        version_kept = greatest(p.version_kept, excluded.version_kept), kept = excluded.kept, keepers = excluded.keepers
    RETURNING p.*;
    IF v_events IS NOT NULL THEN
        PERFORM record_receipts(p_owner, p_fence, '{}', v_events, v_counts);
    END IF;
END $$;
