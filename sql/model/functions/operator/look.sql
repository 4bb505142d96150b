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
        WHERE u.kind = 'rows' AND u.source = coalesce(p_table, u.source) AND v.rendered IS NOT NULL AND NOT EXISTS (SELECT FROM host_faults())
    LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM (SELECT %s OFFSET 0) i (rendered), LATERAL (SELECT FROM %s t WHERE %s OFFSET 0) t)',
            r.rendered, r.target, r.matches)
        INTO v_found USING coalesce(p_key, p_tenant);
        v_rules := v_rules + v_found::integer;
    END LOOP;
    RETURN v_rules;
END $$;

-- The hashes of the values by which rules have looked for rows, for these subjects or tenants.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.values_in_proofs(p_subjects uuid[], p_tenants text[])
RETURNS SETOF uuid LANGUAGE sql STABLE AS $$
    SELECT p.object FROM (
        SELECT p.object, p.outcome FROM unnest(p_subjects) s (id) JOIN knowledge_lifecycle.cleanup_proofs p ON p.subject = s.id
        UNION ALL
        SELECT p.object, p.outcome FROM knowledge_lifecycle.cleanup_proofs p WHERE p.organization = ANY (p_tenants)) p
    WHERE p.outcome IN ('rows_gone', 'linked', 'mentioned', 'still_owned')
    UNION
    SELECT l.found FROM unnest(p_subjects) s (id), LATERAL (
        SELECT l.found FROM knowledge_lifecycle.proof_lines l WHERE knowledge_lifecycle.same_id(l.subject, s.id) OFFSET 0) l
    WHERE l.found IS NOT NULL
    UNION
    SELECT l.found FROM knowledge_lifecycle.proof_pages g JOIN knowledge_lifecycle.proof_lines l ON l.page = g.id
    WHERE g.organization = ANY (p_tenants) AND l.found IS NOT NULL
$$;

-- How many rules find rows that no live row owns, by one of those values. A hash renders nothing, so this reads each
-- target whole and hashes its rows. With `p_table`, it takes only that table's rules that need more than the key.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.rules_finding_rows_by_hash(p_table text, p_subjects uuid[], p_tenants text[])
RETURNS integer LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_values uuid[] := ARRAY(SELECT values_in_proofs(p_subjects, p_tenants));
    r record;
    v_found boolean;
    v_rules integer := 0;
BEGIN
    FOR r IN
        SELECT u.claim, u.target, u.values_of, string_agg(DISTINCT u.owned, ' OR ') AS owned FROM model_rules u
        WHERE u.target IS NOT NULL AND (p_table IS NULL OR u.source = p_table AND u.by_key IS NULL)
            AND v_values <> '{}' AND NOT EXISTS (SELECT FROM host_faults())
        GROUP BY u.claim, u.target, u.values_of
    LOOP
        EXECUTE format(
            'WITH recorded AS MATERIALIZED (
                SELECT DISTINCT t.rendered FROM (SELECT %s FROM %s t OFFSET 0) t (rendered) WHERE item_key($1, t.rendered) = ANY ($2))
            SELECT EXISTS (SELECT FROM recorded i WHERE NOT (%s))', r.values_of, r.target, r.owned)
        INTO v_found USING r.claim, v_values;
        v_rules := v_rules + v_found::integer;
    END LOOP;
    RETURN v_rules;
END $$;
