SELECT count(*) FROM events e
WHERE e.event_type IN ('document.purge', 'knowledge_base.purge') AND NOT EXISTS (
    SELECT FROM public.audit_logs a
    WHERE a.action = 'knowledge.delete' AND a.target_type = split_part(e.event_type, '.', 1)
        AND a.target_id = e.target::text AND a.audit_metadata ->> 'event_id' = e.id::text)
