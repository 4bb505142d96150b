-- Off-boarding: the delete of all of an organization's KBs, archived and source-managed ones too.

-- Nobody has a role in a deactivated organization, so the owner's login acts for it, in the name of any user.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.owner_acts_for(p_organization uuid, p_actor uuid)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM public.organization o WHERE o.id = p_organization AND NOT o.is_active)
        AND EXISTS (SELECT FROM public.users u WHERE u.id = p_actor) AND knowledge_lifecycle.caller_is_owner_or(NULL)
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.authorize_offboarding(p_organization uuid, p_actor uuid)
RETURNS void LANGUAGE sql AS $$
    SELECT knowledge_lifecycle.require_manager(p_organization, p_actor)
    WHERE NOT knowledge_lifecycle.owner_acts_for(p_organization, p_actor)
$$;

-- Raises if a hold covers any of them.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.knowledge_bases_to_offboard(p_organization uuid)
RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    v_kbs uuid[] := ARRAY(
        SELECT kb.id FROM public.knowledge_bases kb
        WHERE kb.organization_id = p_organization AND kb.lifecycle_state <> 'deleted' ORDER BY kb.id);
BEGIN
    IF EXISTS (SELECT FROM unnest(v_kbs) kb WHERE under_legal_hold(p_organization, kb)) THEN
        PERFORM refuse('policy.denied', 'legal_hold');
    END IF;
    RETURN v_kbs;
END $$;

-- Returns one event for each KB.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_everything(organization_id uuid, actor_id uuid, request_id text DEFAULT NULL)
RETURNS uuid[] LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '500ms' AS $$
DECLARE
    v_kb uuid;
    v_events uuid[] := '{}';
BEGIN
    PERFORM authorize_offboarding(organization_id, actor_id);
    PERFORM pg_advisory_xact_lock_shared(hold_lock_key(organization_id));
    FOREACH v_kb IN ARRAY knowledge_bases_to_offboard(organization_id) LOOP
        v_events := v_events || accept_knowledge_base_delete(organization_id, actor_id, request_id, v_kb);
        PERFORM require_current_snapshot(organization_id, v_kb);
    END LOOP;
    -- The actor's role may have ended while we waited for a lock.
    PERFORM authorize_offboarding(organization_id, actor_id);
    v_events := array_remove(v_events, NULL);
    IF v_events <> '{}' THEN
        PERFORM audit(organization_id, actor_id, request_id, 'knowledge.delete.everything', 'organization', organization_id,
            NULL, NULL, jsonb_build_object('knowledge_bases', cardinality(v_events)));
    END IF;
    RETURN v_events;
END $$;

-- What delete_everything() would remove. It raises as that would, and changes nothing.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.count_everything(organization_id uuid, actor_id uuid)
RETURNS json LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    PERFORM authorize_offboarding(organization_id, actor_id);
    RETURN count_contents('{}', knowledge_bases_to_offboard(organization_id));
END $$;
