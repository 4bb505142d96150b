-- The host's rules on who may do what.

-- 'manager', 'member', or NULL for someone with no role.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.organization_role(p_organization uuid, p_user uuid)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT CASE
            WHEN m.membership_state = 'active' THEN m.organization_auth_state
            WHEN m.id IS NULL AND u.id IN (o.created_by, o.managed_by) THEN 'manager'
        END
        FROM public.organization o
        JOIN public.users u ON u.id = p_user AND u.deactivated_at IS NULL
        LEFT JOIN public.organization_memberships m ON m.organization_id = o.id AND m.user_id = u.id
        WHERE o.id = p_organization AND o.is_active);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.grant_rank(p_level text)
RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE lower(p_level COLLATE "C")
        WHEN 'viewer' THEN 1 WHEN 'read' THEN 1
        WHEN 'operator' THEN 2 WHEN 'execute' THEN 2
        WHEN 'builder' THEN 3 WHEN 'write' THEN 3
        WHEN 'manager' THEN 4 WHEN 'admin' THEN 4
        ELSE 0
    END
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.active_teams(p_organization uuid, p_user uuid)
RETURNS SETOF uuid LANGUAGE sql STABLE AS $$
    SELECT t.id
    FROM public.team_memberships m
    JOIN public.teams t ON t.id = m.team_id AND t.organization_id = p_organization AND t.is_active
    WHERE m.grantee_organization_id = p_organization AND m.user_id = p_user
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.member_rank(p_organization uuid, p_user uuid, p_kb uuid)
RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(max(grant_rank(g.auth_state)), 0)
        FROM (
            SELECT p.auth_state FROM public.user_knowledge_permissions p
            WHERE p.grantee_organization_id = p_organization AND p.knowledge_base_id = p_kb
                AND p.user_id = p_user
            UNION ALL
            SELECT p.auth_state FROM public.team_knowledge_permissions p
            WHERE p.grantee_organization_id = p_organization AND p.knowledge_base_id = p_kb
                AND p.team_id IN (SELECT * FROM active_teams(p_organization, p_user))
        ) g);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.manages_lifecycles(p_organization uuid, p_user uuid)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM (
            SELECT p.permission_action, p.expires_at FROM public.user_knowledge_domain_permissions p
            WHERE p.organization_id = p_organization AND p.user_id = p_user
            UNION ALL
            SELECT p.permission_action, p.expires_at FROM public.team_knowledge_domain_permissions p
            WHERE p.organization_id = p_organization
                AND p.team_id IN (SELECT * FROM active_teams(p_organization, p_user))
        ) g
        WHERE g.permission_action = 'lifecycle_manage'
            AND (g.expires_at IS NULL OR g.expires_at > clock_timestamp()));
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.require_manager(p_organization uuid, p_actor uuid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_role text := organization_role(p_organization, p_actor);
BEGIN
    IF v_role IS NULL THEN
        PERFORM refuse('resource.hidden');
    ELSIF v_role <> 'manager' THEN
        PERFORM refuse('permission.denied');
    END IF;
END $$;

-- Raises unless the actor may do 'archive', 'restore', 'delete' or 'delete_document' in this KB now.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.authorize(
    p_organization uuid, p_actor uuid, p_kb uuid, p_operation text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_role text := organization_role(p_organization, p_actor);
    v_source_managed boolean;
    v_rank integer;
BEGIN
    IF p_operation = 'delete' THEN
        PERFORM require_manager(p_organization, p_actor);
    END IF;

    SELECT kb.source_identity_id IS NOT NULL INTO v_source_managed
    FROM public.knowledge_bases kb
    WHERE kb.id = p_kb AND kb.organization_id = p_organization
        AND kb.lifecycle_state = ANY (CASE p_operation
            WHEN 'delete' THEN ARRAY['active', 'archived']
            WHEN 'restore' THEN ARRAY['archived']
            ELSE ARRAY['active'] END);
    IF NOT FOUND OR v_role IS NULL THEN
        PERFORM refuse('resource.hidden');
    END IF;

    IF v_role <> 'manager'
        AND NOT (p_operation IN ('archive', 'restore') AND manages_lifecycles(p_organization, p_actor))
    THEN
        v_rank := member_rank(p_organization, p_actor, p_kb);
        IF v_rank = 0 THEN
            PERFORM refuse('resource.hidden');
        ELSIF v_rank < grant_rank(CASE p_operation WHEN 'delete_document' THEN 'builder' ELSE 'manager' END) THEN
            PERFORM refuse('permission.denied');
        END IF;
    END IF;

    IF v_source_managed AND p_operation <> 'delete_document' THEN
        PERFORM refuse('policy.denied', 'source_managed');
    END IF;
END $$;
