CREATE OR REPLACE FUNCTION knowledge_lifecycle.queue_status()
RETURNS json LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT take_in_for_reader();
    SELECT to_json(snapshot(visible_organizations()))
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_rows(e knowledge_lifecycle.cleanup_events)
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$ SELECT e.rows $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.stores_in_use()
RETURNS TABLE (name text, kind text, rules text[]) LANGUAGE sql STABLE AS $$
    SELECT s.name, s.kind, s.rules FROM knowledge_lifecycle.model_stores s ORDER BY 1, 2
$$;

-- What `status` and `doctor` say of the model. It holds no captured value.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.model_status(
    OUT tables text[], OUT min_age_seconds float8, OUT remembered_rows bigint, OUT scan_failure text,
    OUT truncated_tables text[], OUT review_failure text, OUT unread_tables text[], OUT evidence json,
    OUT untaken_rows bigint, OUT table_graces json, OUT stores json)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT ARRAY(SELECT t.name FROM model_tables t ORDER BY 1), m.min_age_seconds,
        (SELECT count(*) FROM (SELECT DISTINCT r.target, k.key_hash FROM remembered k JOIN model_rules r ON r.id = k.rule
            WHERE k.key IS NOT NULL) kept),
        -- Only a scan clears the failure, and none runs unless a row depends on it.
        CASE WHEN EXISTS (SELECT FROM mention_questions) OR EXISTS (SELECT FROM remembered k WHERE k.key IS NOT NULL) THEN m.scan_failure END,
        ARRAY(SELECT DISTINCT e.source FROM cleanup_events e WHERE e.needs_approval ORDER BY 1),
        review.failure, review.unread, array_to_json(ARRAY(
            SELECT v.finding || jsonb_build_object('inherited', v.inherited) FROM model_evidence v ORDER BY v.entry, v.rule)),
        (host_untaken()).rows,
        (SELECT coalesce(json_object_agg(t.name, date_part('epoch', t.grace) ORDER BY t.name), '{}') FROM model_tables t WHERE t.grace > '0'),
        array_to_json(ARRAY(SELECT to_json(s) FROM stores_in_use() s))
    FROM declared_model m, model_review review
$$;
