-- A row that is younger than the event has been seeded again under the same id.
SELECT (
    SELECT count(*) FROM events e JOIN public.documents d ON d.id = e.target
    WHERE e.status = 'succeeded' AND e.event_type = 'document.purge' AND d.created_at <= e.created_at
) + (
    SELECT count(*) FROM events e JOIN public.knowledge_bases kb ON kb.id = e.target
    WHERE e.status = 'succeeded' AND e.event_type = 'knowledge_base.purge' AND kb.created_at <= e.created_at
) + (
    SELECT count(*) FROM events e JOIN public.document_versions v ON v.id = e.target
    WHERE e.status = 'succeeded' AND e.event_type = 'document_version.cleanup_superseded'
        AND v.status = 'superseded' AND v.created_at <= e.created_at
        AND EXISTS (SELECT FROM public.document_chunks c WHERE c.document_version_id = v.id))
