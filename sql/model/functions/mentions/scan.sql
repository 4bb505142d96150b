-- A scan reads all the columns that one list of `unless_mentioned` names, for every key that waits for them.
-- `p_before` makes remembered rows due that were last checked before it. With NULL they are due after a day.
-- A rule can still have remembered rows after its list has left the model. Nothing mentions those.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.scan_lock()
RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 1263293251 $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.rules_to_scan(p_before timestamptz)
RETURNS SETOF knowledge_lifecycle.model_rules LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT r.* FROM model_rules r
    WHERE CASE WHEN r.target IS NULL THEN false
        WHEN EXISTS (SELECT FROM mention_questions q WHERE q.rule = r.id AND q.mentioned IS NULL OFFSET 0) OR EXISTS (
            SELECT FROM remembered m
            WHERE m.rule = r.id AND m.key IS NOT NULL AND m.checked_at < coalesce(p_before, now() - interval '24 hours') OFFSET 0)
        THEN NOT awaits_approval(r) END;
END $$;

-- `seconds` until a scan may start, or NULL if none is wanted; whether one is `running`; the last one's `failure`.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.next_scan(
    p_before timestamptz, OUT seconds float8, OUT running boolean, OUT failure text, OUT now timestamptz)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT NULL, false, m.scan_failure, clock_timestamp() INTO seconds, running, failure, now FROM declared_model m;
    IF EXISTS (SELECT FROM rules_to_scan(p_before)) THEN
        PERFORM require_no_fault();
        seconds := (SELECT date_part('epoch', greatest(m.next_scan_at, now) - now) FROM declared_model m);
        running := EXISTS (
            SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.database AND d.datname = current_database()
            WHERE l.locktype = 'advisory' AND l.classid = scan_lock() AND l.objid = 0 AND l.objsubid = 2);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.scan_for(p_mentions text, p_before timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    c_keys CONSTANT integer := 100000;
    v_rules model_rules[] := ARRAY(SELECT r FROM rules_to_scan(p_before) r WHERE r.mentions IS NOT DISTINCT FROM p_mentions);
    -- These are read first, so the scan's snapshot is newer than every delete that it answers.
    v_questions mention_questions[] := ARRAY(
        SELECT q FROM unnest(v_rules) r JOIN mention_questions q ON q.rule = r.id AND q.mentioned IS NULL LIMIT c_keys);
    v_remembered remembered[] := ARRAY(
        SELECT m FROM unnest(v_rules) r
        JOIN remembered m ON m.rule = r.id AND m.key IS NOT NULL AND m.checked_at < coalesce(p_before, now() - interval '24 hours')
        ORDER BY m.checked_at LIMIT c_keys);
    -- The rows of an event that is held back stay for now, and so their mentions count.
    v_barred uuid[] := ARRAY(SELECT b.event FROM barriers(ARRAY(SELECT DISTINCT q.event FROM unnest(v_questions) q)) b);
    v_asked text[] := keys_kept_by_mentions(p_mentions, ARRAY(SELECT DISTINCT q.key FROM unnest(v_questions) q WHERE q.event <> ALL (v_barred)));
    v_mentioned text[] := keys_kept_by_mentions(p_mentions, ARRAY(SELECT DISTINCT m.key FROM unnest(v_remembered) m));
    v_rule model_rules;
BEGIN
    -- The tables are still locked, so whatever could have hidden rows from the scan shows now.
    PERFORM require_no_fault();
    IF NOT EXISTS (SELECT FROM unnest(v_rules) r WHERE awaits_approval(r)) THEN
        -- They ask again when their barrier is lifted.
        DELETE FROM mention_questions q WHERE q.event = ANY (v_barred) AND q.mentioned IS NULL;
        PERFORM answer_questions(ARRAY(SELECT q.id FROM unnest(v_questions) q), v_asked);
        FOREACH v_rule IN ARRAY v_rules LOOP
            PERFORM review_remembered(v_rule, v_remembered, v_mentioned);
        END LOOP;
    END IF;
END $$;

-- Runs one scan, unless another is running or the rest after the last is not over. The caller lifts the time limits.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.scan_mentions(p_schema integer, p_before timestamptz)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp
-- It gives up before deadlock_timeout, so the application's migration is not the one to be aborted.
SET lock_timeout = '400ms' SET row_security = off SET jit = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    v_started timestamptz := clock_timestamp();
    v_mentions text;
    v_failure text;
BEGIN
    PERFORM require_served(p_schema);
    IF NOT pg_try_advisory_xact_lock(scan_lock(), 0) THEN
        RETURN;
    END IF;
    -- At random, so that a list whose scan fails does not keep the others waiting.
    SELECT r.mentions INTO v_mentions FROM rules_to_scan(p_before) r, declared_model m WHERE m.next_scan_at <= v_started
    ORDER BY random() LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    BEGIN
        PERFORM scan_for(v_mentions, p_before);
    EXCEPTION WHEN OTHERS THEN
        -- An error's text can quote a row, and would reach the server's log.
        v_failure := SQLSTATE;
    END;
    UPDATE declared_model SET scan_failure = v_failure, next_scan_at = clock_timestamp()
        + greatest(3 * (clock_timestamp() - v_started), CASE WHEN v_failure IS NULL THEN interval '0.25 s' ELSE '2 s' END);
END $$;
