-- Who the connected login is. With a model an operator stands for itself, and sees every tenant.

-- `current_user` is the owner here, since every caller of this is SECURITY DEFINER.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.caller_is_owner_or(p_job text)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT pg_has_role(session_user, current_user, 'MEMBER') OR EXISTS (
        SELECT FROM knowledge_lifecycle.logins l JOIN pg_roles r ON r.rolname = l.login
        WHERE l.job = p_job AND pg_has_role(session_user, r.oid, 'MEMBER'))
$$;

-- NULL stands for all.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.visible_organizations()
RETURNS text[] LANGUAGE sql STABLE AS $$ SELECT NULL::text[] $$;
