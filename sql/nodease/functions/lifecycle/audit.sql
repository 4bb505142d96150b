CREATE OR REPLACE FUNCTION knowledge_lifecycle.audit(
    p_organization uuid, p_actor uuid, p_request text, p_action text, p_target_type text, p_target uuid,
    p_before jsonb, p_after jsonb, p_more jsonb DEFAULT '{}')
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO public.audit_logs (
        id, occurred_at, actor_id, actor_type, category, action, target_type, target_id,
        "before", "after", status, audit_metadata)
    VALUES (
        gen_random_uuid(), clock_timestamp(), p_actor, 'user', 'data_change', p_action, p_target_type, p_target,
        p_before, p_after, 'success',
        jsonb_strip_nulls(jsonb_build_object('organization_id', p_organization, 'request_id', p_request))
            || p_more);
    PERFORM add_to_journal(p_organization, p_actor, p_action, p_target_type, p_target, p_more);
END $$;
