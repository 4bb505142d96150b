ALTER TABLE knowledge_lifecycle.cleanup_deletes ADD requested_by uuid;

-- For the deletes that are under way. The purge itself does not read the audit log, so no fault there can stop it.
UPDATE knowledge_lifecycle.cleanup_deletes d SET requested_by = (
    SELECT a.actor_id FROM public.audit_logs a
    WHERE a.target_type IN ('document', 'knowledge_base') AND a.target_id = d.target::text
        AND (a.action = 'knowledge.delete' AND a.audit_metadata ->> 'event_id' = d.event::text) IS TRUE LIMIT 1);

-- A purge that is under way may have dealt with objects already, and only its receipt knows how.
INSERT INTO knowledge_lifecycle.cleanup_proofs
    (requested_at, claimed_at, subject, knowledge_base, event, erased, kind, cause, organization, outcome)
SELECT e.created_at, e.updated_at, d.target,
    coalesce((SELECT doc.knowledge_base_id FROM public.documents doc WHERE doc.id = d.target), d.target),
    e.id, false, split_part(e.event_type, '.', 1), 'request', e.organization_id, outcome
FROM knowledge_lifecycle.cleanup_deletes d JOIN public.knowledge_ingestion_outbox e ON e.id = d.event,
    unnest(ARRAY['deleted', 'missing', 'shared', 'version_kept', 'abandoned']) outcome
WHERE e.status NOT IN ('succeeded', 'cancelled') AND e.safe_metadata ? ('objects_' || outcome)
    AND (e.event_type = 'document.purge' OR outcome NOT IN ('deleted', 'missing'));
