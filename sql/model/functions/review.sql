-- The daemon's look for references that the model lacks. It runs the queries of sql/model/review/, as `model check`
-- does, but here, so that no sampled value reaches the worker's login.

-- It changes whenever a table, a column or a foreign key is added.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.catalog_stamp()
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- Lower oids are PostgreSQL's own.
    c_first CONSTANT oid := 16384;
BEGIN
    RETURN concat_ws(' ',
        (SELECT sum(hashtextextended(c.oid || '/' || c.relnatts, 0)) FROM pg_class c
         WHERE c.oid >= c_first AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND NOT c.relispartition),
        (SELECT sum(hashoidextended(k.oid, 0)) FROM pg_constraint k
         WHERE k.oid >= c_first AND k.contype = 'f' AND k.conparentid = 0 AND NOT pg_is_other_temp_schema(k.connamespace)));
END $$;

-- No rule is carried out unless this holds. The extra hour lets the daily look run without holding anything up.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.review_is_current()
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM model_review w WHERE w.reviewed_at > now() - interval '25 hours' AND w.stamp = catalog_stamp());
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.needs_review(p_rule text)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM model_evidence v WHERE v.rule = p_rule AND NOT v.inherited);
END $$;

-- A later sample may miss what an earlier one found, so evidence stays for as long as its column does.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_obsolete(v knowledge_lifecycle.model_evidence)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT v.finding ->> 'relation' IS NOT NULL AND NOT EXISTS (
        SELECT FROM pg_attribute a
        WHERE a.attrelid = to_regclass(v.finding ->> 'relation') AND a.attname = (v.finding ->> 'attribute')::name OFFSET 0)
$$;

-- Whether a look is `due`, how many rules are `held`, and the last look's `failure`.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.next_review(OUT due boolean, OUT held bigint, OUT failure text)
LANGUAGE sql AS $$
    SELECT w.due_at <= clock_timestamp() OR w.failure IS NULL AND (NOT knowledge_lifecycle.review_is_current()
            OR EXISTS (SELECT FROM knowledge_lifecycle.model_evidence v WHERE knowledge_lifecycle.is_obsolete(v))),
        (SELECT count(DISTINCT v.finding ->> 'place') FROM knowledge_lifecycle.model_evidence v WHERE NOT v.inherited), w.failure
    FROM knowledge_lifecycle.model_review w
$$;

-- Runs one statement, and frees its table's lock, for which a migration of the application may be waiting.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.look(
    p_statement text, p_samples jsonb[], p_bases text[], OUT result jsonb, OUT readable boolean)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE p_statement INTO result USING p_samples, p_bases;
    RAISE SQLSTATE 'KL200';
EXCEPTION
    WHEN SQLSTATE 'KL200' THEN readable := true;
    WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported OR program_limit_exceeded THEN
        readable := false;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.find_references(p_plan jsonb, p_bases text[], OUT findings jsonb[], OUT unread text[])
LANGUAGE plpgsql AS $$
DECLARE
    v_samples jsonb[] := '{}';
    v_hits jsonb[] := '{}';
    v_step record;
    v_look record;
BEGIN
    unread := '{}';
    FOR v_step IN EXECUTE p_plan ->> 'statements' USING p_plan LOOP
        v_look := look(v_step.statement, CASE WHEN v_step.probe THEN v_samples END, p_bases);
        IF NOT v_look.readable THEN
            unread := array_remove(unread, v_step.label) || v_step.label;
        ELSIF v_step.probe THEN
            v_hits := array_append(v_hits, v_look.result);
        ELSIF v_look.result IS NOT NULL THEN
            v_samples := array_append(v_samples, v_look.result);
        END IF;
    END LOOP;
    EXECUTE format(E'SELECT ARRAY(%s\n)', p_plan ->> 'findings') INTO findings USING p_plan, v_hits;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.record_findings(p_findings jsonb[], p_inherited boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- A sweep's rows go under a rule of their own, which has the same place in the file.
    INSERT INTO model_evidence
    SELECT rule, f ->> 'entry', f, p_inherited FROM unnest(p_findings) f, jsonb_array_elements_text(f -> 'holds') rule
    ON CONFLICT DO NOTHING;
END $$;

-- Looks once, unless another look is running. `p_bases` has each store's name with the start of its locators.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.review_references(p_schema integer, p_bases text[])
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp
-- It gives up before deadlock_timeout, so the application's migration is not the one to be aborted.
SET lock_timeout = '400ms' SET row_security = off SET jit = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    v_started timestamptz := clock_timestamp();
    v_stamp text;
    v_found record;
    v_changed timestamptz;
    w model_review;
BEGIN
    PERFORM require_served(p_schema);
    SELECT * INTO w FROM model_review FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    BEGIN
        v_stamp := catalog_stamp();
        v_found := find_references(w.plan, p_bases);
        -- A look with a model that does not match could have missed anything.
        PERFORM require_no_fault();
    EXCEPTION WHEN OTHERS THEN
        -- An error's text can quote a row, and would reach the server's log.
        UPDATE model_review SET failure = SQLSTATE, due_at = clock_timestamp() + greatest(3 * (clock_timestamp() - v_started), '1 s');
        RETURN;
    END;
    DELETE FROM model_evidence v WHERE is_obsolete(v)
        OR v.finding ->> 'kind' = 'foreign_key' AND v.entry NOT IN (SELECT f ->> 'entry' FROM unnest(v_found.findings) f);
    PERFORM record_findings(v_found.findings, w.inherits);
    -- A new table or column is empty at first. So after a change the looks are repeated, at intervals that double.
    v_changed := CASE WHEN w.stamp <> v_stamp THEN v_started ELSE w.changed_at END;
    UPDATE model_review SET stamp = v_stamp, changed_at = v_changed, reviewed_at = v_started, failure = NULL,
        unread = v_found.unread, inherits = false, due_at = clock_timestamp() + least(clock_timestamp() - v_changed, '24 hours');
    UPDATE cleanup_events e SET status = 'pending', next_retry_at = NULL, updated_at = clock_timestamp()
    WHERE e.id = ANY (ARRAY(
        SELECT e.id FROM cleanup_events e
        WHERE e.status = 'retry_scheduled' AND e.safe_reason_code IN ('awaiting_scan', 'needs_review') FOR UPDATE SKIP LOCKED));
END $$;
