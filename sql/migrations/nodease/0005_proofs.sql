ALTER TABLE knowledge_lifecycle.cleanup_deletes ADD requested_by uuid;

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
