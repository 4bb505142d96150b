-- A row that is younger than the event has been seeded again under the same id.
, deleted (id) AS (
    SELECT d.id FROM public.knowledge_bases kb JOIN public.documents d ON d.knowledge_base_id = kb.id
    WHERE kb.lifecycle_state = 'deleted' AND d.status = 'completed'
    UNION
    SELECT d.id FROM events e JOIN public.documents d ON d.id = e.target AND d.created_at <= e.created_at
    WHERE e.event_type = 'document.purge' AND e.status <> 'succeeded' AND d.status = 'completed'
    UNION
    SELECT d.id FROM events e JOIN public.documents d ON d.knowledge_base_id = e.target AND d.created_at <= e.created_at
    WHERE e.event_type = 'knowledge_base.purge' AND e.status <> 'succeeded' AND d.status = 'completed')
SELECT count(*)
FROM deleted d
JOIN public.document_chunks c ON c.document_id = d.id
JOIN public.knowledge_bases kb ON kb.id = c.knowledge_base_id
LEFT JOIN public.document_versions v ON v.id = c.document_version_id
WHERE v.id = kb.active_document_version_id AND v.status = 'ready'
    OR kb.active_document_version_id IS NULL AND c.document_version_id IS NULL
