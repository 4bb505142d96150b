-- In all of these, a NULL tenant stands for everything. Placing and releasing return false if nothing changed.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.record_hold(p_action text, p_tenant text, p_name text, p_request text)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO knowledge_lifecycle.cleanup_history (action, organization, details)
    VALUES (p_action, p_tenant, jsonb_strip_nulls(jsonb_build_object('name', p_name, 'request_id', p_request)))
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.place_hold(p_tenant text, p_name text, p_request text)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    IF p_tenant IS NOT NULL AND NOT EXISTS (SELECT FROM model_tables t WHERE t.has_tenant) THEN
        PERFORM refuse('policy.denied', 'no_tenants');
    END IF;
    INSERT INTO cleanup_holds (tenant, name) VALUES (coalesce(p_tenant, ''), coalesce(p_name, '')) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM record_hold('hold.place', p_tenant, p_name, p_request);
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.release_hold(p_tenant text, p_name text, p_request text)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    DELETE FROM cleanup_holds h WHERE h.tenant = coalesce(p_tenant, '') AND h.name = coalesce(p_name, '');
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM record_hold('hold.release', p_tenant, p_name, p_request);
    PERFORM unpark(p_tenant);
    RETURN true;
END $$;

-- For a tenant, also the holds on everything, since they cover it too.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.list_holds(p_tenant text)
RETURNS TABLE (organization_id text, name text, placed_by text, placed_at timestamptz)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT nullif(h.tenant, ''), nullif(h.name, ''), h.placed_by::text, h.placed_at FROM cleanup_holds h
    WHERE p_tenant IS NULL OR h.tenant IN ('', p_tenant) ORDER BY h.placed_at
$$;

-- The declared tables whose deletes belong to no tenant, so that only a hold on everything covers them.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.tables_without_tenant()
RETURNS text[] LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT ARRAY(SELECT t.name FROM model_tables t WHERE t.declared AND NOT t.has_tenant ORDER BY 1)
$$;
