-- The worker's one way in. `p_arguments` holds the step's arguments by name, and `schema`, the version that
-- the daemon was built for. Returns {"result": ...} or {"sqlstate": ...}.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.work_step(p_step text, p_arguments jsonb)
RETURNS json LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp
-- Never wait long for the host.
SET lock_timeout = '100ms'
-- Every statement here reads a bounded number of rows by index, whatever the statistics say.
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_incremental_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    a record;
BEGIN
    SELECT * INTO a FROM jsonb_to_record(p_arguments) AS (
        schema integer, owner text, fence text, events uuid[], closing uuid[], checking uuid[], types text[],
        reasons text[], documents jsonb, verdicts jsonb, start jsonb, size integer, days integer, lane text,
        cursor uuid, alone boolean, retries_before timestamptz, lease_seconds float8, base_seconds float8, max_seconds float8);

    -- A demoted primary would still answer the steps that only read, from data that is out of date.
    IF current_setting('transaction_read_only') = 'on' THEN
        RETURN '{"sqlstate": "25006"}';
    ELSIF NOT EXISTS (SELECT FROM schema_version s WHERE a.schema <= s.ready_version) THEN
        RETURN '{"sqlstate": "KL425"}';
    ELSIF NOT EXISTS (SELECT FROM schema_version s WHERE a.schema >= s.oldest_served) THEN
        RETURN '{"sqlstate": "KL426"}';
    END IF;

    RETURN json_build_object('result', CASE p_step
        WHEN 'claim' THEN claim(a.owner, a.lease_seconds, a.types, a.size, a.lane, a.alone, a.retries_before)
        WHEN 'prepare' THEN prepare(a.owner, a.fence, a.events, a.size, a.cursor)
        WHEN 'live_locators' THEN live_locators(a.owner, a.fence, a.events, a.checking, a.start, a.size)
        WHEN 'renew' THEN renew(a.owner, a.fence, a.events, a.lease_seconds)
        WHEN 'complete' THEN complete(a.owner, a.fence, a.events, a.closing, a.documents, a.size)
        WHEN 'settle' THEN settle(a.owner, a.fence, a.verdicts, a.base_seconds, a.max_seconds)
        WHEN 'release' THEN release(a.owner)
        WHEN 'recover' THEN recover(a.types, a.size)
        WHEN 'wake' THEN wake(a.reasons, a.size)
        WHEN 'retain' THEN retain(a.types, a.days, a.size)
        WHEN 'snapshot' THEN snapshot(NULL)
    END);
EXCEPTION WHEN OTHERS OR assert_failure THEN
    -- An error's text can quote a row, and would reach the server's log.
    RETURN json_build_object('sqlstate', SQLSTATE);
END $$;

-- Runs a step in a transaction of its own. A procedure can do two things that a function cannot: choose READ
-- COMMITTED without touching the session, which a pooler shares; and commit before it replies, so that a
-- frozen worker that reads no reply holds no lock. It runs as its caller, as transaction control requires.
CREATE OR REPLACE PROCEDURE knowledge_lifecycle.work(step text, arguments jsonb, INOUT reply json DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    reply := knowledge_lifecycle.work_step(step, arguments);
    COMMIT;
END $$;
