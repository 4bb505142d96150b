-- What the connected login may see and whom it may speak for. A login that `reconciler grant` does not know
-- gets nothing, even if it has inherited the right to call a function.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.bound_user()
RETURNS uuid LANGUAGE sql STABLE AS $$
    SELECT l.user_id FROM knowledge_lifecycle.logins l WHERE l.login = session_user AND l.job = 'operator'
$$;

-- `current_user` is the owner here, since every caller of this is SECURITY DEFINER.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.caller_is_owner_or(p_job text)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT knowledge_lifecycle.bound_user() IS NULL AND (
        pg_has_role(session_user, current_user, 'MEMBER') OR EXISTS (
            SELECT FROM knowledge_lifecycle.logins l JOIN pg_roles r ON r.rolname = l.login
            WHERE l.job = p_job AND pg_has_role(session_user, r.oid, 'MEMBER')))
$$;

-- NULL stands for all.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.visible_organizations()
RETURNS uuid[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_user uuid := bound_user();
BEGIN
    IF caller_is_owner_or('worker') THEN
        RETURN NULL;
    END IF;
    RETURN ARRAY(
        SELECT candidate.id FROM (
            SELECT m.organization_id FROM public.organization_memberships m WHERE m.user_id = v_user
            UNION
            SELECT o.id FROM public.organization o WHERE v_user IN (o.created_by, o.managed_by)
        ) candidate (id)
        WHERE organization_role(candidate.id, v_user) = 'manager');
END $$;

-- For a filter. An empty answer would pass for "there is none".
CREATE OR REPLACE FUNCTION knowledge_lifecycle.require_visible(p_organization uuid, p_visible uuid[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF p_organization <> ALL (p_visible) AND p_organization IS NOT NULL THEN
        PERFORM refuse('resource.hidden');
    END IF;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.require_acting_manager(p_organization uuid, p_actor uuid)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF (caller_is_owner_or('gateway') OR bound_user() = p_actor) IS NOT TRUE THEN
        PERFORM refuse('permission.denied', 'actor_not_bound');
    END IF;
    PERFORM require_manager(p_organization, p_actor);
END $$;
