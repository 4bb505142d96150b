SELECT (
    SELECT count(*) FROM public.documents d
    WHERE d.status = 'delete_pending'
        AND NOT EXISTS (SELECT FROM open_events e WHERE e.event_type = 'document.purge' AND e.target = d.id)
        AND NOT EXISTS (
            SELECT FROM open_events e WHERE e.event_type = 'knowledge_base.purge' AND e.target = d.knowledge_base_id)
) + (
    SELECT count(*) FROM public.knowledge_bases kb
    WHERE kb.lifecycle_state = 'deleted'
        AND NOT EXISTS (SELECT FROM open_events e WHERE e.event_type = 'knowledge_base.purge' AND e.target = kb.id))
