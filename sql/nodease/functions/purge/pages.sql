-- An item is a document, and a page has them in the order of their ids. The KBs share `p_limit` documents between them.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_pages(
    p_events public.knowledge_ingestion_outbox[], p_limit integer, p_cursors jsonb)
RETURNS TABLE (event uuid, event_type text, created_at timestamptz, metadata jsonb, next_cursor text, min_age float8, items text[])
LANGUAGE plpgsql STABLE
-- Or the planner may read and sort all of a KB for every page, by the host's index on the KB alone.
SET enable_sort = off AS $$
DECLARE
    v_size integer := (
        SELECT greatest(p_limit / greatest(count(*), 1), 2)
        FROM unnest(p_events) e WHERE e.event_type = 'knowledge_base.purge');
BEGIN
    RETURN QUERY
    SELECT t.event, t.event_type, t.created_at, t.metadata, page.following, 0::float8, coalesce(page.items[:v_size],
        ARRAY[page_item(NULL, nullif(nullif(t.state, 'ready'), 'target_missing'), NULL, NULL, NULL, 'rows', NULL)])
    FROM event_targets(ARRAY(SELECT e FROM unnest(p_events) e WHERE NOT is_recheck(e))) t, LATERAL (
        SELECT (array_agg(d.id))[v_size + 1]::text, array_agg(page_item(
            d.id::text, CASE WHEN d.status <> 'delete_pending' THEN 'live_document' END, d.file_path, NULL,
            hashtext(d.file_path)::text, CASE WHEN d.file_path <> '' THEN 'object' ELSE 'rows' END, NULL))
        FROM (
            SELECT d.id, d.status, d.file_path FROM public.documents d
            WHERE t.state = 'ready' AND t.event_type = 'document.purge' AND d.id = t.target
            UNION ALL
            (SELECT d.id, d.status, d.file_path FROM public.documents d
            WHERE t.state = 'ready' AND t.event_type = 'knowledge_base.purge'
                AND (d.knowledge_base_id, d.id) >= (t.target, coalesce(
                    as_uuid(coalesce(p_cursors ->> t.event::text, t.metadata #>> '{progress,cursor}')), '00000000-0000-0000-0000-000000000000'))
                AND d.knowledge_base_id <= t.target
            ORDER BY d.knowledge_base_id, d.id LIMIT v_size + 1)) d
    ) page (following, items)
    UNION ALL
    SELECT e.id, e.event_type::text, e.created_at::timestamptz, e.safe_metadata, NULL, 0, ARRAY[page_item(
        m.key_hash::text, NULL, m.rendered[1], NULL, NULL, CASE WHEN m.key_hash IS NULL THEN 'rows' ELSE 'object' END, NULL)]
    FROM unnest(p_events) e LEFT JOIN LATERAL entry_of(e) m ON true WHERE is_recheck(e);
END $$;
