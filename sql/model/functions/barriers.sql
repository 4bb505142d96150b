-- A model's side of the safety net. Its own barriers are holds, and a TRUNCATE that has not been approved.

-- What our own deletes capture belongs to a request that has already had its grace period and been counted.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_is_request(e knowledge_lifecycle.cleanup_events)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT e.cause <> 'chain' $$;

-- Any value may be a tenant, if some table has tenants at all.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_has_organization(p_organization text)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT p_organization <> '' AND EXISTS (SELECT FROM knowledge_lifecycle.model_tables t WHERE t.has_tenant)
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_requests(p_organization text, p_from timestamptz, p_to timestamptz)
RETURNS TABLE (at timestamptz, size bigint) LANGUAGE sql STABLE AS $$
    SELECT e.created_at, e.rows FROM knowledge_lifecycle.cleanup_events e
    WHERE e.organization_id = p_organization AND e.created_at BETWEEN p_from AND p_to AND NOT e.approved AND e.cause <> 'chain'
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_approve(
    p_tripped text[], p_organization text, OUT events bigint, OUT size bigint)
LANGUAGE sql AS $$
    WITH approved AS (
        UPDATE knowledge_lifecycle.cleanup_events e SET approved = true, needs_approval = false
        WHERE e.organization_id = ANY (p_tripped) AND NOT e.approved AND e.cause <> 'chain'
            OR e.needs_approval AND (p_organization IS NULL OR e.organization_id = p_organization)
        RETURNING e.status, e.rows)
    SELECT count(*), coalesce(sum(a.rows), 0)::bigint FROM approved a WHERE a.status NOT IN ('succeeded', 'cancelled')
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_protect_waiting(p_organization text)
RETURNS void LANGUAGE sql AS $$ SELECT knowledge_lifecycle.key_items(p_organization) $$;

-- There is no undo, so nothing marks a start, and nothing is kept beside an event.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_start(p_events uuid[]) RETURNS void LANGUAGE sql AS $$ $$;
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_forget(p_events uuid[]) RETURNS void LANGUAGE sql AS $$ $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_barriers(p_events uuid[])
RETURNS TABLE (event uuid, reason text, until timestamptz) LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM cleanup_holds) OR EXISTS (SELECT FROM cleanup_events e WHERE e.needs_approval) THEN
        RETURN QUERY
        SELECT e.id, b.reason, 'infinity'::timestamptz
        FROM cleanup_events e, coalesce(tenant_barrier(e.organization_id), CASE WHEN e.needs_approval THEN 'awaiting_approval' END) b (reason)
        WHERE e.id = ANY (p_events) AND b.reason IS NOT NULL;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.tenant_barrier(p_tenant text)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE WHEN is_paused(p_tenant) THEN 'paused'
        WHEN EXISTS (SELECT FROM cleanup_holds h WHERE h.tenant IN ('', p_tenant)) THEN 'on_hold' END;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.awaits_approval(r knowledge_lifecycle.model_rules)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM cleanup_events e WHERE e.needs_approval AND e.source = ANY (r.guards));
END $$;

-- Whether a new item may be held back, and so needs its key.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.items_need_keys()
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM cleanup_holds) OR EXISTS (SELECT FROM cleanup_pauses) OR EXISTS (SELECT FROM cleanup_brakes)
        OR EXISTS (SELECT FROM cleanup_policy p WHERE p.grace > '0' OR p.brake IS NOT NULL);
END $$;

-- Whatever starts to hold items back calls this for those that are already captured. NULL stands for all tenants.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.key_items(p_tenant text)
RETURNS void LANGUAGE sql AS $$
    UPDATE knowledge_lifecycle.captured_items c SET key = knowledge_lifecycle.item_key(r.claim, c.rendered)
    FROM knowledge_lifecycle.model_rules r
    WHERE r.id = c.rule AND (c.event, c.number) IN (
        SELECT c.event, c.number FROM knowledge_lifecycle.captured_items c JOIN knowledge_lifecycle.cleanup_events e ON e.id = c.event
        WHERE c.key IS NULL AND (p_tenant IS NULL OR e.organization_id = p_tenant) FOR UPDATE OF c SKIP LOCKED)
$$;

-- Whether an item that is held back claims the same rows. Its row may still be restored.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_claimed(p_claim text, p_rendered text[])
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_events uuid[] := ARRAY(
        SELECT c.event FROM captured_items c
        WHERE c.key = item_key(p_claim, p_rendered) AND EXISTS (SELECT FROM model_rules r WHERE r.id = c.rule));
BEGIN
    IF v_events = '{}' THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM stopped_events(v_events));
END $$;

-- A model has no journal, and a replica that has one gets no work.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_admits(p_permit text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT p_permit IS NULL $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_unwritten(p_events uuid[])
RETURNS uuid[] LANGUAGE sql IMMUTABLE AS $$ SELECT '{}'::uuid[] $$;
