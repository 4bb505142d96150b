-- What the purge's records of proof say about a delete.

-- The audit log knows who asked for a delete that was accepted before proofs began.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.requester_of(e public.knowledge_ingestion_outbox)
RETURNS uuid LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        (SELECT d.requested_by FROM knowledge_lifecycle.cleanup_deletes d WHERE d.event = e.id),
        (SELECT a.actor_id FROM public.audit_logs a
        WHERE a.target_type = split_part(e.event_type, '.', 1) AND a.target_id = knowledge_lifecycle.target_of(e)
            AND (a.action = 'knowledge.delete' AND a.audit_metadata ->> 'event_id' = e.id::text) IS TRUE LIMIT 1))
$$;

-- The delete for which `p_event` removes a document or KB. A document that was deleted before its KB has its own.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.request_for(p_event uuid, p_subject uuid)
RETURNS TABLE (event uuid, organization text, actor text, requested_at timestamptz, claimed_at timestamptz, cause text)
LANGUAGE sql STABLE AS $$
    SELECT coalesce(earlier.event, e.id), e.organization_id::text,
        coalesce(earlier.requested_by, d.requested_by)::text,
        coalesce(earlier.at, e.created_at), e.updated_at::timestamptz,
        CASE WHEN with_kb AND earlier.event IS NULL THEN 'knowledge_base' ELSE 'request' END
    FROM public.knowledge_ingestion_outbox e
    CROSS JOIN LATERAL (
        SELECT e.event_type = 'knowledge_base.purge' AND knowledge_lifecycle.target_of(e) <> p_subject::text) k (with_kb)
    LEFT JOIN LATERAL (SELECT d.requested_by FROM knowledge_lifecycle.cleanup_deletes d WHERE d.event = e.id OFFSET 0) d ON true
    LEFT JOIN LATERAL (
        SELECT d.* FROM knowledge_lifecycle.cleanup_deletes d
        WHERE with_kb AND d.target = p_subject AND d.requested_by IS NOT NULL AND (
            SELECT o.status NOT IN ('succeeded', 'cancelled') FROM public.knowledge_ingestion_outbox o WHERE o.id = d.event)
        LIMIT 1) earlier ON true
    WHERE e.id = p_event OFFSET 0
$$;

-- No delete starts a chain here, so no record waits for another subject.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_unfinished_subjects(p_subjects uuid[])
RETURNS SETOF uuid LANGUAGE sql IMMUTABLE AS $$ SELECT NULL::uuid WHERE false $$;
