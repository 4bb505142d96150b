-- How many rules of a table find rows now, of those that can be rendered from a key or else from a tenant alone. Such
-- rows may have come after the cleanup, so no record knows of them.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.rules_finding_rows(p_table text, p_key text, p_tenant text)
RETURNS integer LANGUAGE plpgsql STABLE AS $$
DECLARE
    r record;
    v_found boolean;
    v_rules integer := 0;
BEGIN
    FOR r IN
        SELECT DISTINCT u.target, u.matches, v.rendered FROM model_rules u,
            LATERAL (SELECT CASE WHEN p_key IS NULL THEN u.by_tenant ELSE u.by_key END) v (rendered)
        WHERE u.source = coalesce(p_table, u.source) AND v.rendered IS NOT NULL AND NOT EXISTS (SELECT FROM host_faults())
    LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM (SELECT %s OFFSET 0) i (rendered), LATERAL (SELECT FROM %s t WHERE %s OFFSET 0) t)',
            r.rendered, r.target, r.matches)
        INTO v_found USING coalesce(p_key, p_tenant);
        v_rules := v_rules + v_found::integer;
    END LOOP;
    RETURN v_rules;
END $$;
