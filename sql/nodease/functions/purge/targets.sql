CREATE OR REPLACE FUNCTION knowledge_lifecycle.as_uuid(p_text text)
RETURNS uuid LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN length(replace(p_text, '-', '')) = 32 AND p_text COLLATE "C" !~ '[^0-9A-Fa-f-]'
        THEN replace(p_text, '-', '')::uuid END
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.target_of(e public.knowledge_ingestion_outbox)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT e.target_ref ->> CASE e.event_type
        WHEN 'document.purge' THEN 'document_id'
        WHEN 'knowledge_base.purge' THEN 'knowledge_base_id'
        -- Not the event's document_version_id column: that is the new, live version.
        ELSE 'previous_document_version_id'
    END
$$;

-- For each event: its target, and 'ready' or the reason not to touch it.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.event_targets(p_events public.knowledge_ingestion_outbox[])
RETURNS TABLE (event uuid, event_type text, created_at timestamptz, metadata jsonb, target uuid, state text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT e.id, e.event_type::text, e.created_at::timestamptz, e.safe_metadata, t.id, coalesce(CASE
        WHEN t.id IS NULL THEN CASE
            WHEN e.event_type <> 'document_version.cleanup_superseded' OR target_of(e) IS NOT NULL
                OR jsonb_typeof(e.target_ref) <> 'object' THEN 'event_malformed' END
        WHEN e.event_type = 'document.purge' THEN (
            SELECT CASE
                WHEN e.organization_id IS DISTINCT FROM (
                    SELECT kb.organization_id FROM public.knowledge_bases kb WHERE kb.id = d.knowledge_base_id)
                    THEN 'organization_mismatch'
                WHEN d.status <> 'delete_pending' THEN 'target_not_hidden'
                ELSE 'ready' END
            FROM public.documents d WHERE d.id = t.id)
        WHEN e.event_type = 'knowledge_base.purge' THEN (
            SELECT CASE
                WHEN e.organization_id IS DISTINCT FROM kb.organization_id THEN 'organization_mismatch'
                WHEN kb.lifecycle_state <> 'deleted' THEN 'target_not_hidden'
                ELSE 'ready' END
            FROM public.knowledge_bases kb WHERE kb.id = t.id)
        ELSE (
            SELECT CASE
                WHEN e.organization_id <> v.organization_id THEN 'organization_mismatch'
                WHEN version_in_use(v.id) THEN 'version_in_use'
                ELSE 'ready' END
            FROM public.document_versions v WHERE v.id = t.id)
        END, 'target_missing')
    FROM unnest(p_events) e, LATERAL (SELECT as_uuid(target_of(e)) OFFSET 0) t (id);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.version_in_use(p_version uuid)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM public.document_versions v WHERE v.id = p_version AND v.status <> 'superseded')
        OR EXISTS (SELECT FROM public.knowledge_bases kb WHERE kb.active_document_version_id = p_version)
        -- An undo would make it the active one again.
        OR EXISTS (SELECT FROM cleanup_deletes d WHERE d.version = p_version AND d.state = 'waiting');
END $$;
