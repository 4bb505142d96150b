CREATE OR REPLACE FUNCTION knowledge_lifecycle.routines_of(p_job text)
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_job
        WHEN 'worker' THEN ARRAY[
            'queue_status', 'store_is_trusted', 'trust_store', 'installation_id', 'judge_store', 'stores_not_ours',
            'check_store', 'begin_adoption', 'finish_adoption', 'become_original', 'deletes_in_doubt', 'note_files_seen'
        ] || ARRAY(
            SELECT unnest(ARRAY['run_' || step, 'run_' || step || '_as_owner'])
            FROM unnest(knowledge_lifecycle.steps()) step)
        WHEN 'operator' THEN ARRAY[
            'queue_status', 'list_events', 'list_event_ids', 'redrive', 'place_hold', 'release_hold', 'list_holds',
            'pause', 'resume', 'calls_in_flight', 'show_policy', 'installation_id', 'judge_store',
            'stores_not_ours']
    END || knowledge_lifecycle.host_routines(p_job) || ARRAY['installed_version', 'recorded_definitions', 'oldest_transaction', 'list_faults']
$$;

-- Takes everything from PUBLIC, and gives each remembered login that still exists the routines of its job.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.apply_grants()
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
DECLARE
    v_login text;
    v_routine regprocedure;
BEGIN
    REVOKE ALL ON SCHEMA knowledge_lifecycle FROM PUBLIC;
    REVOKE ALL ON ALL ROUTINES IN SCHEMA knowledge_lifecycle FROM PUBLIC;
    REVOKE ALL ON ALL TABLES IN SCHEMA knowledge_lifecycle FROM PUBLIC;
    -- It reads nothing, and every writer of an indexed table must be able to run it.
    GRANT EXECUTE ON FUNCTION locator_key TO PUBLIC;
    PERFORM apply_host_grants();
    FOR v_login, v_routine IN
        SELECT l.login, p.oid
        FROM logins l
        JOIN pg_roles r ON r.rolname = l.login
        JOIN pg_proc p ON p.pronamespace = 'knowledge_lifecycle'::regnamespace AND p.proname = ANY (routines_of(l.job))
    LOOP
        EXECUTE format('GRANT USAGE ON SCHEMA knowledge_lifecycle TO %I', v_login);
        EXECUTE format('GRANT EXECUTE ON ROUTINE %s TO %I', v_routine, v_login);
    END LOOP;
END $$;
