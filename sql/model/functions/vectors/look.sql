-- What the daemon and `proof` need in order to look into a store of vectors for themselves.

-- The rules of these stores, which `p_stores` maps to their fingerprints, with whether a sighting is still `wanted`. A rule
-- comes together with its sweep's.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.records_to_see(p_stores jsonb)
RETURNS TABLE (rules text[], store text, wanted boolean) LANGUAGE sql STABLE AS $$
    SELECT array_agg(r.id ORDER BY r.id), s.name, NOT bool_and(knowledge_lifecycle.absence_counts(r.id, s.fingerprint::uuid))
    FROM knowledge_lifecycle.model_rules r JOIN jsonb_each_text(p_stores) s (name, fingerprint) ON s.name = r.records ->> 'store'
    GROUP BY s.name, r.claim, r.sample
$$;

-- The values of up to `p_size` of a rule's live rows.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.sample_records(p_rule text, p_size integer)
RETURNS TABLE (keys jsonb, rendered text[]) LANGUAGE plpgsql AS $$
DECLARE
    r model_rules := (SELECT u FROM model_rules u WHERE u.id = p_rule AND u.kind = 'vectors');
BEGIN
    PERFORM require_no_fault();
    IF r.id IS NOT NULL THEN
        RETURN QUERY EXECUTE format('SELECT DISTINCT $2, f.rendered COLLATE "default" FROM (%s) f (rendered) WHERE length(f.rendered::text) < 8192', r.sample)
        USING p_size, r.records -> 'keys';
    END IF;
END $$;

-- Goes through the next `p_size` removals of derived data, and gives those of vectors whose owner has come back. `rule` and
-- `key` say where it ended, and are NULL at the end of all.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.returned_owners(
    p_rule text, p_key uuid, p_size integer, OUT owners jsonb, OUT rule text, OUT key uuid)
LANGUAGE plpgsql AS $$
DECLARE
    v_page derived_removals[] := ARRAY(SELECT d FROM derived_removals d WHERE (d.rule, d.key) > (p_rule, p_key) ORDER BY d.rule, d.key LIMIT p_size);
    v_found jsonb;
    r model_rules;
BEGIN
    SELECT '[]', (v_page[p_size]).rule, (v_page[p_size]).key INTO owners, rule, key;
    FOR r IN SELECT * FROM model_rules u WHERE u.kind = 'vectors' AND u.id IN (SELECT d.rule FROM unnest(v_page) d) LOOP
        PERFORM require_no_fault();
        EXECUTE format(
            'SELECT jsonb_agg(jsonb_build_object(''rule'', i.rule, ''key'', i.key, ''rendered'', i.rendered) || $3)
            FROM unnest($1) i WHERE i.rule = $2 AND %s', r.owned)
        INTO v_found USING v_page, r.id, r.records;
        owners := owners || coalesce(v_found, '[]');
    END LOOP;
END $$;

-- Their vectors have been computed again.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.forget_removals(p_rules text[], p_keys uuid[])
RETURNS void LANGUAGE sql AS $$
    DELETE FROM knowledge_lifecycle.derived_removals d USING unnest(p_rules, p_keys) f (rule, key) WHERE d.rule = f.rule AND d.key = f.key
$$;

-- For a proof: the `stores` of the rules of these tables, or of all, and the `looks` that can be rendered from the key of a
-- row of the first table, or else from a tenant's spellings.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.records_for_proof(p_tables text[], p_texts text[])
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    r record;
    v_rendered text[];
    v_looks jsonb := '[]';
BEGIN
    FOR r IN
        SELECT DISTINCT u.records -> 'store' AS store, u.records -> 'keys' AS keys, v.rendered, given FROM model_rules u, unnest(p_texts) given,
            LATERAL (SELECT CASE WHEN p_tables IS NULL THEN u.by_tenant WHEN u.source = p_tables[1] THEN u.by_key END) v (rendered)
        WHERE u.kind = 'vectors' AND v.rendered IS NOT NULL
    LOOP
        EXECUTE 'SELECT ' || r.rendered INTO v_rendered USING r.given;
        IF array_position(v_rendered, NULL) IS NULL THEN
            v_looks := v_looks || jsonb_build_object('store', r.store, 'keys', r.keys, 'rendered', v_rendered);
        END IF;
    END LOOP;
    RETURN jsonb_build_object('looks', v_looks, 'templates', collection_templates(), 'stores', ARRAY(
        SELECT DISTINCT u.records ->> 'store' FROM model_rules u WHERE u.kind = 'vectors' AND (p_tables IS NULL OR u.source = ANY (p_tables)) ORDER BY 1));
END $$;

-- For each store, the fixed texts around the columns in each of its rules' `collection`.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.collection_templates()
RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT coalesce(jsonb_object_agg(s.store, s.templates), '{}') FROM (
        SELECT r.records ->> 'store', jsonb_agg(DISTINCT r.records -> 'fixed') FROM knowledge_lifecycle.model_rules r
        WHERE r.kind = 'vectors' GROUP BY 1) s (store, templates)
$$;
