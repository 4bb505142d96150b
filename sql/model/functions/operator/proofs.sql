-- A proof is read_proof()'s sums, with the number of `live` rows and the events that are `unfinished`.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.unfinished_for(p_subjects uuid[], p_tenant text)
RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('hidden', 0, 'faults', EXISTS (SELECT FROM knowledge_lifecycle.host_faults()), 'unfinished', ARRAY(
        SELECT jsonb_build_object(
            'event', e.id, 'actor', e.actor, 'requested_at', e.created_at, 'status', e.status, 'reason', e.safe_reason_code)
        FROM knowledge_lifecycle.cleanup_events e
        WHERE e.id IN (
            SELECT c.event FROM knowledge_lifecycle.captured_items c WHERE c.subject IN (SELECT unnest(p_subjects))
            UNION
            SELECT o.id FROM knowledge_lifecycle.cleanup_events o
            WHERE o.organization_id = p_tenant AND (knowledge_lifecycle.is_queued(o) OR o.status IN ('leased', 'dead_lettered')))
        ORDER BY e.created_at LIMIT 20) || ARRAY(
        SELECT jsonb_build_object(
            'event', md5(c.statement || i.tenant)::uuid, 'actor', c.actor, 'requested_at', c.at, 'status', 'pending', 'reason', NULL)
        FROM knowledge_lifecycle.captures c, LATERAL (
            SELECT i.tenant FROM knowledge_lifecycle.items_in(ARRAY[c]) i WHERE i.subject = ANY (p_subjects) OR i.tenant = p_tenant LIMIT 1) i
        LIMIT 1))
$$;

-- `p_table` is written as in a model, or as in an event.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.row_proof(p_table text, p_key text)
RETURNS jsonb LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    t model_tables := (
        SELECT m FROM model_tables m, parse_ident(m.name) part
        WHERE m.declared AND (p_table IN (m.name, part[1] || '.' || part[2]) OR part = ARRAY['public', p_table])
        ORDER BY part[1] <> 'public' LIMIT 1);
    v_column name := current_key(t);
    v_key text;
    v_live bigint;
    v_subject uuid;
    v_chain text[] := ARRAY(
        WITH RECURSIVE reached (name) AS (
            SELECT r.target FROM model_rules r WHERE r.source = t.name
            UNION SELECT r.target FROM reached p JOIN model_rules r ON r.source = p.name)
        SELECT p.name FROM reached p WHERE p.name IS NOT NULL);
    v_read record;
BEGIN
    IF v_column IS NULL THEN
        PERFORM refuse('resource.hidden', CASE WHEN t.name IS NULL THEN 'not_declared' ELSE 'no_key' END);
    END IF;
    -- The column's type decides how a key is written, so a UUID may be given in upper case.
    EXECUTE format(
        'SELECT as_text(k.typed), (SELECT count(*) FROM %1$s t WHERE t.%2$I = k.typed AND %3$s) FROM (
            SELECT as_type_of($1, (NULL::%1$s).%2$I) OFFSET 0) k (typed)', t.name, v_column,
        -- After a fault the condition may not be readable.
        CASE WHEN t.live = 'true' OR EXISTS (SELECT FROM host_faults()) THEN 'true' ELSE t.live END)
    INTO v_key, v_live USING p_key;
    v_subject := row_subject(t.identity, coalesce(v_key, p_key), NULL);
    v_read := read_proof(coalesce(v_subject, gen_random_uuid()), NULL, NULL);
    RETURN v_read.proof || unfinished_for(v_read.chain || v_subject, NULL)
        || jsonb_build_object('live', v_live, 'rules_finding_rows', CASE WHEN v_live = 0 THEN coalesce(
                nullif(rules_finding_rows(t.name, coalesce(v_key, p_key), NULL), 0),
                rules_finding_rows_by_hash(CASE WHEN v_read.chain = '{}' THEN t.name END, v_read.chain || v_subject, NULL)) END,
            'chain_tables', v_chain, 'vectors', records_for_proof(t.name || v_chain, ARRAY[coalesce(v_key, p_key)]));
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.tenant_proof(p_tenant text)
RETURNS jsonb LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    v_tenant text := tenant_of(p_tenant);
    t model_tables;
    v_rows bigint;
    v_live bigint := 0;
    v_read record;
BEGIN
    IF NOT host_has_organization(v_tenant) THEN
        PERFORM refuse('resource.hidden', 'no_tenants');
    END IF;
    -- After a fault the tables may not be readable, and the proof says so.
    FOR t IN SELECT * FROM model_tables m WHERE m.of_tenant IS NOT NULL AND NOT EXISTS (SELECT FROM host_faults()) LOOP
        EXECUTE format('SELECT count(*) FROM %s t WHERE %s AND %s', t.name, t.of_tenant, t.live) INTO v_rows USING v_tenant, p_tenant;
        v_live := v_live + v_rows;
    END LOOP;
    v_read := read_proof(NULL, hashes_of_tenant(v_tenant), NULL);
    RETURN v_read.proof || unfinished_for(v_read.chain, v_tenant)
        || jsonb_build_object('live', v_live, 'rules_finding_rows', CASE WHEN v_live = 0 THEN coalesce(
            nullif(rules_finding_rows(NULL, NULL, p_tenant), 0),
            rules_finding_rows_by_hash(NULL, v_read.chain, hashes_of_tenant(v_tenant))) END,
            'vectors', records_for_proof(NULL, ARRAY[p_tenant, v_tenant]));
END $$;

-- What the commands call. A proof is read in one snapshot, once the captures have their events.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.prove_row(p_table text, p_key text)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT take_in_for_reader();
    SELECT row_proof(p_table, p_key)
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.prove_tenant(p_tenant text)
RETURNS jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT take_in_for_reader();
    SELECT tenant_proof(p_tenant)
$$;
