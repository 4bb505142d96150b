-- How the daemon reaches the steps. Each step is an ordinary function, and gets two generated routines with its
-- parameters: the procedure run_STEP, which the daemon calls, and the function run_STEP_as_owner behind that.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.steps()
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY[
        'claim', 'prepare', 'check_sharing', 'note_progress', 'complete', 'rehearse', 'settle',
        'renew', 'release', 'recover', 'wake', 'retain', 'retain_proofs', 'recheck', 'snapshot', 'host_faults', 'host_name',
        'installation_id', 'check_store', 'await_ownership', 'host_sample', 'host_note_seen', 'time_in_sight'
    ] || knowledge_lifecycle.host_steps()
$$;

-- Raises unless this database can serve a daemon that was built for the schema version `p_schema`.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.require_served(p_schema integer)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- A demoted primary would still answer the steps that only read, from data that is out of date.
    IF current_setting('transaction_read_only') = 'on' THEN
        RAISE read_only_sql_transaction;
    ELSIF NOT EXISTS (SELECT FROM schema_version s WHERE p_schema <= s.ready_version) THEN
        RAISE SQLSTATE 'KL425';
    ELSIF NOT EXISTS (SELECT FROM schema_version s WHERE p_schema >= s.oldest_served) THEN
        RAISE SQLSTATE 'KL426';
    END IF;
END $$;

-- Raises while the host has a fault that makes all cleanup unsafe or pointless. A step calls it after its reads,
-- when its table locks keep the answer from changing.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.require_no_fault()
RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM host_faults()) THEN
        RAISE SQLSTATE 'KL503';
    END IF;
END $$;

-- The same question, for the commands.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.list_faults()
RETURNS text[] LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT ARRAY(SELECT * FROM host_faults())
$$;

-- Creates a procedure and the function behind it. The reply is {"result": `p_result`} or {"sqlstate": ...}.
-- The function's parameters are the procedure's, each with the prefix p_.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.create_entry(
    p_procedure text, p_function text, p_parameters text, p_arguments text, p_schema text, p_result text)
RETURNS void LANGUAGE plpgsql AS $create$
BEGIN
    EXECUTE format($entry$
        CREATE OR REPLACE FUNCTION knowledge_lifecycle.%2$I(%7$s)
        RETURNS json LANGUAGE plpgsql SECURITY DEFINER
        SET search_path = pg_catalog, knowledge_lifecycle, pg_temp
        -- Never wait long for the host.
        SET lock_timeout = '100ms'
        -- Every statement of a step reads a bounded number of rows by index, whatever the statistics say.
        SET enable_seqscan = off SET enable_bitmapscan = off SET enable_incremental_sort = off SET jit = off
        SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0 AS $$
        BEGIN
            PERFORM require_served(%5$s);
            RETURN json_build_object('result', %6$s);
        EXCEPTION WHEN OTHERS OR assert_failure THEN
            -- An error's text can quote a row, and would reach the server's log.
            RETURN json_build_object('sqlstate', SQLSTATE);
        END $$;

        -- A procedure can do two things that a function cannot: choose READ COMMITTED without touching the session,
        -- which a pooler shares; and commit before it replies, so that a frozen worker that reads no reply holds no
        -- lock. It runs as its caller, as transaction control requires.
        CREATE OR REPLACE PROCEDURE knowledge_lifecycle.%1$I(%3$s, INOUT reply json DEFAULT NULL)
        LANGUAGE plpgsql AS $$
        BEGIN
            IF pg_catalog.current_setting('transaction_isolation') <> 'read committed' THEN
                COMMIT;
                SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
            END IF;
            reply := knowledge_lifecycle.%2$I(%4$s);
            COMMIT;
        END $$
        $entry$, p_procedure, p_function, p_parameters, p_arguments, p_schema, p_result,
        'p_' || replace(p_parameters, ', ', ', p_'));
END $create$;

-- A step's result is the list of its rows. Ids come in as text[], because the driver needs session state to learn
-- any other array type.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.create_entries()
RETURNS void LANGUAGE sql SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT create_entry(
        'run_' || f.proname, 'run_' || f.proname || '_as_owner',
        concat_ws(', ', 'schema integer', p.declared), concat_ws(', ', 'schema', p.passed), 'p_schema',
        format('(SELECT coalesce(json_agg(r), ''[]'') FROM %I(%s) r)', f.proname, p.converted))
    FROM pg_proc f, LATERAL (
        SELECT string_agg(substr(a.name, 3) || ' ' || replace(a.type::regtype::text, 'uuid[]', 'text[]'), ', ' ORDER BY a.n),
            string_agg(substr(a.name, 3), ', ' ORDER BY a.n),
            string_agg(a.name || '::' || a.type::regtype, ', ' ORDER BY a.n)
        FROM unnest(f.proargnames[:f.pronargs], f.proargtypes::oid[]) WITH ORDINALITY a (name, type, n)
    ) p (declared, passed, converted)
    WHERE f.pronamespace = 'knowledge_lifecycle'::regnamespace AND f.proname = ANY (steps())
$$;
