-- What holds cleanup back with a model: holds, and a TRUNCATE that has not been approved.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_barriers(p_events uuid[])
RETURNS TABLE (event uuid, reason text, until timestamptz) LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM holds) OR EXISTS (SELECT FROM events e WHERE e.needs_approval) THEN
        RETURN QUERY
        SELECT e.id, b.reason, 'infinity'::timestamptz
        FROM events e, coalesce(tenant_barrier(e.organization_id), CASE WHEN e.needs_approval THEN 'awaiting_approval' END) b (reason)
        WHERE e.id = ANY (p_events) AND b.reason IS NOT NULL;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.tenant_barrier(p_tenant text)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT 'on_hold' FROM holds h WHERE h.tenant IN ('', p_tenant) LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.awaits_approval(r knowledge_lifecycle.rules)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM events e WHERE e.needs_approval AND e.source = ANY (r.guards));
END $$;

-- Whether a new item may be held back, and so needs its key.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.items_need_keys()
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM holds);
END $$;

-- Whatever starts to hold items back calls this for those that are already captured. NULL stands for all tenants.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.key_items(p_tenant text)
RETURNS void LANGUAGE sql AS $$
    UPDATE knowledge_lifecycle.captured c SET key = knowledge_lifecycle.item_key(r.claim, c.rendered)
    FROM knowledge_lifecycle.rules r
    WHERE r.id = c.rule AND (c.event, c.number) IN (
        SELECT c.event, c.number FROM knowledge_lifecycle.captured c JOIN knowledge_lifecycle.events e ON e.id = c.event
        WHERE c.key IS NULL AND (p_tenant IS NULL OR e.organization_id = p_tenant) FOR UPDATE OF c SKIP LOCKED)
$$;

-- Whether an item that is held back claims the same rows. Its row may still be restored.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_claimed(p_claim text, p_rendered text[])
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM barriers(ARRAY(
        SELECT c.event FROM captured c
        WHERE c.key = item_key(p_claim, p_rendered) AND EXISTS (SELECT FROM rules r WHERE r.id = c.rule))));
END $$;
