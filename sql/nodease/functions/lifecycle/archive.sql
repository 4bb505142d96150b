CREATE OR REPLACE FUNCTION knowledge_lifecycle.change_state(
    p_organization uuid, p_actor uuid, p_kb uuid, p_request text, p_operation text, p_state text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_before text := lock_knowledge_base(p_organization, p_actor, p_kb, p_operation);
BEGIN
    UPDATE public.knowledge_bases SET lifecycle_state = p_state, updated_at = clock_timestamp() WHERE id = p_kb;
    PERFORM audit(p_organization, p_actor, p_request, 'knowledge.' || p_operation, 'knowledge_base', p_kb,
        jsonb_build_object('lifecycle_state', v_before), jsonb_build_object('lifecycle_state', p_state));
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.archive_knowledge_base(
    organization_id uuid, actor_id uuid, knowledge_base_id uuid, request_id text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '500ms' AS $$
BEGIN
    PERFORM change_state(organization_id, actor_id, knowledge_base_id, request_id, 'archive', 'archived');
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.restore_knowledge_base(
    organization_id uuid, actor_id uuid, knowledge_base_id uuid, request_id text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '500ms' AS $$
BEGIN
    PERFORM change_state(organization_id, actor_id, knowledge_base_id, request_id, 'restore', 'active');
END $$;
