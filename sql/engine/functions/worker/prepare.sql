-- Re-checks each event that the owner still holds, and resolves it to a page of documents. The KBs of a
-- batch share `p_documents` between them. A page starts at `p_cursor`, or else at the event's own.
-- Locks nothing. One row of the result is
--   [event, type, state, abandon, progress, is this the last page, [[document, status, locator, its hash]]]
CREATE OR REPLACE FUNCTION knowledge_lifecycle.prepare(
    p_owner text, p_fence text, p_events uuid[], p_documents integer, p_cursor uuid)
RETURNS json LANGUAGE plpgsql
-- Or the planner may read and sort all of a KB for every page, by the host's index on the KB alone.
SET enable_sort = off AS $$
BEGIN
    RETURN (
        WITH targets AS MATERIALIZED (SELECT * FROM held_targets(p_owner, p_fence, p_events)),
        share (size) AS MATERIALIZED (
            SELECT greatest(p_documents / greatest(count(*), 1), 2)
            FROM targets t WHERE t.event_type = 'knowledge_base.purge')
        SELECT coalesce(json_agg(json_build_array(
            t.event, t.event_type, t.state, t.metadata @> '{"abandon_unreachable": true}',
            t.metadata -> 'progress', page.found < share.size, coalesce(page.documents, '{}'))), '[]')
        FROM targets t, share, LATERAL (
            SELECT count(*),
                -- Text arrays become JSON in half the time that json_build_array takes.
                array_agg(ARRAY[d.id::text, d.status, d.file_path, hashtext(d.file_path)::text])
            FROM (
                SELECT d.id, d.status, d.file_path FROM public.documents d
                WHERE t.state = 'ready' AND t.event_type = 'document.purge' AND d.id = t.target
                UNION ALL
                (SELECT d.id, d.status, d.file_path FROM public.documents d
                WHERE t.state = 'ready' AND t.event_type = 'knowledge_base.purge'
                    AND (d.knowledge_base_id, d.id) >= (t.target, coalesce(
                        p_cursor, as_uuid(t.metadata #>> '{progress,cursor}'), '00000000-0000-0000-0000-000000000000'))
                    AND d.knowledge_base_id <= t.target
                ORDER BY d.knowledge_base_id, d.id LIMIT share.size)) d
        ) page (found, documents));
END $$;
