-- Writes the cleanup event and the audit row of a delete, and keeps `p_undo`. `p_kind` is 'document' or 'knowledge_base'.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.record_delete(
    p_organization uuid, p_actor uuid, p_request text, p_kind text, p_target uuid, p_kb uuid,
    p_before jsonb, p_after jsonb, p_undo jsonb)
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    v_event uuid := gen_random_uuid();
    v_now timestamptz := clock_timestamp();
BEGIN
    -- The key holds the event's own id, because a target's id can be seeded and deleted again.
    -- The KB and version columns stay NULL: their foreign keys would tie the event to the host's locks.
    INSERT INTO public.knowledge_ingestion_outbox
        (id, organization_id, event_type, idempotency_key, target_ref, created_at, updated_at)
    VALUES (
        v_event, p_organization, p_kind || '.purge', p_kind || '.purge:' || v_event,
        jsonb_build_object(p_kind || '_id', p_target), v_now, v_now);
    INSERT INTO cleanup_deletes (event, organization_id, requested_by, target, at, run, documents, version, ownerless_in, before)
    VALUES (
        v_event, p_organization, p_actor, p_target, v_now, database_run(),
        CASE p_kind WHEN 'document' THEN 1
            ELSE (SELECT coalesce(sum(jsonb_array_length(s.value)), 0) FROM jsonb_each(p_undo -> 'documents') s) END,
        (p_undo #>> '{version,id}')::uuid,
        CASE WHEN p_kind = 'document' AND p_undo #> '{version,legacy_document_id}' = 'null' THEN p_kb END, p_undo);
    PERFORM audit(p_organization, p_actor, p_request, 'knowledge.delete', p_kind, p_target, p_before, p_after,
        jsonb_build_object('event_id', v_event, 'knowledge_base_id', p_kb));
    RETURN v_event;
END $$;

-- For a KB that the caller has locked, and whose state is `p_state`.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.record_knowledge_base_delete(
    p_organization uuid, p_actor uuid, p_request text, p_kb uuid, p_state text)
RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    RETURN record_delete(p_organization, p_actor, p_request, 'knowledge_base', p_kb, p_kb,
        jsonb_build_object('lifecycle_state', p_state), '{"lifecycle_state": "deleted"}', hide_knowledge_base(p_kb, p_state));
END $$;

-- Hides a KB and records its delete, and returns the event, or NULL if the organization has no such KB that is not
-- deleted. It checks neither the actor nor holds.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.accept_knowledge_base_delete(
    p_organization uuid, p_actor uuid, p_request text, p_kb uuid)
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    v_before text;
BEGIN
    SELECT kb.lifecycle_state INTO v_before FROM public.knowledge_bases kb
    WHERE kb.id = p_kb AND kb.organization_id = p_organization AND kb.lifecycle_state <> 'deleted' FOR UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    RETURN record_knowledge_base_delete(p_organization, p_actor, p_request, p_kb, v_before);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_knowledge_base(
    organization_id uuid, actor_id uuid, knowledge_base_id uuid, request_id text DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '500ms' AS $$
DECLARE
    v_before text := lock_knowledge_base(organization_id, actor_id, knowledge_base_id, 'delete');
    v_event uuid := record_knowledge_base_delete(organization_id, actor_id, request_id, knowledge_base_id, v_before);
BEGIN
    PERFORM require_current_snapshot(organization_id, knowledge_base_id);
    RETURN v_event;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_document(
    organization_id uuid, actor_id uuid, document_id uuid, request_id text DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '500ms' AS $$
DECLARE
    v_kb uuid := (
        SELECT d.knowledge_base_id FROM public.documents d
        WHERE d.id = document_id AND d.status <> 'delete_pending');
    v_before text;
    v_undo jsonb;
BEGIN
    PERFORM lock_knowledge_base(organization_id, actor_id, v_kb, 'delete_document');
    SELECT d.status INTO v_before FROM public.documents d
    WHERE d.id = document_id AND d.knowledge_base_id = v_kb AND d.status <> 'delete_pending'
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        PERFORM refuse('resource.hidden');
    END IF;

    v_undo := hide_document(v_kb, document_id, v_before);
    PERFORM require_current_snapshot(organization_id, v_kb);
    RETURN record_delete(organization_id, actor_id, request_id, 'document', document_id, v_kb,
        jsonb_build_object('status', v_before), '{"status": "delete_pending"}', v_undo);
END $$;
