-- A chain can lead into a table without a tenant. The holds and pauses of the tenants with whom it began still cover it.
-- Nothing says for which of a transaction's items a row went, so its events have the tenants of them all.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.pass_on_tenants(p_causes knowledge_lifecycle.captured_items[], p_events uuid[])
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    v_causes uuid[] := ARRAY(SELECT DISTINCT i.event FROM unnest(p_causes) i);
BEGIN
    INSERT INTO chain_tenants
    SELECT e.id, t.tenant FROM cleanup_events e, (
        SELECT c.organization_id FROM cleanup_events c WHERE c.id = ANY (v_causes) AND c.organization_id <> ''
        UNION SELECT c.tenant FROM chain_tenants c WHERE c.event = ANY (v_causes)) t (tenant)
    WHERE e.id = ANY (p_events) AND e.organization_id = '' ON CONFLICT DO NOTHING;
END $$;

-- `until` is finite, so that unpark() judges these events whichever tenant it is called for.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.chain_barriers(p_events uuid[])
RETURNS TABLE (event uuid, reason text, until timestamptz) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT t.event, b.reason, clock_timestamp() + interval '1 h' FROM chain_tenants t, tenant_barrier(tenant_of(t.tenant)) b (reason)
    WHERE t.event = ANY (p_events) AND b.reason IS NOT NULL;
END $$;

-- For events that are gone, or about to be. Their second runs may outlast them.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_forget(p_events uuid[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM chain_tenants t WHERE t.event = ANY (p_events) AND NOT EXISTS (SELECT FROM second_runs s WHERE s.origin = t.event);
END $$;
