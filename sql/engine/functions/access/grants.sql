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

-- The owner's default privileges reach what we create too. Our tables hold captured values and SQL that runs as the
-- owner, and our routines act for it. A retired routine keeps its callers until it is dropped.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.revoke_everything()
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_statement text;
BEGIN
    REVOKE ALL ON SCHEMA knowledge_lifecycle FROM PUBLIC;
    REVOKE ALL ON ALL ROUTINES IN SCHEMA knowledge_lifecycle FROM PUBLIC;
    FOR v_statement IN
        SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', ours.object, grantee_name(a.grantee)) FROM (
            SELECT 'SCHEMA knowledge_lifecycle', n.nspowner, n.nspacl FROM pg_namespace n WHERE n.nspname = 'knowledge_lifecycle'
            UNION ALL
            SELECT 'TABLE ' || c.oid::regclass, c.relowner, c.relacl FROM pg_class c
            WHERE c.relnamespace = 'knowledge_lifecycle'::regnamespace
            UNION ALL
            SELECT 'ROUTINE ' || p.oid::regprocedure, p.proowner, p.proacl FROM pg_proc p
            WHERE p.pronamespace = 'knowledge_lifecycle'::regnamespace AND p.proname <> 'retired_' || p.oid
        ) ours (object, owner, acl), aclexplode(ours.acl) a
        WHERE a.grantee <> ours.owner
    LOOP
        EXECUTE v_statement;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.grantee_name(p_grantee oid)
RETURNS text LANGUAGE sql STABLE AS $$ SELECT CASE p_grantee WHEN 0 THEN 'PUBLIC' ELSE p_grantee::regrole::text END $$;

-- The roles, and 0 for PUBLIC, that can read every row of the application's tables, and so learn nothing from ours.
-- One of them makes the backups, and pg_dump fails on a table that it cannot read.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.readers()
RETURNS SETOF oid LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tables oid[] := ARRAY(SELECT to_regclass(t.name) FROM host_tables() t);
BEGIN
    RETURN QUERY
    WITH able AS (
        SELECT r.id FROM (
            SELECT r.oid, r.rolname, r.rolbypassrls FROM pg_roles r WHERE NOT r.rolsuper AND r.rolname !~ '^pg_'
            UNION ALL
            SELECT 0, 'public', false) r (id, name, bypasses)
        WHERE cardinality(v_tables) = (
            SELECT count(*) FROM pg_class c
            WHERE c.oid = ANY (v_tables) AND (r.bypasses OR NOT c.relrowsecurity)
                AND has_table_privilege(r.name, c.oid, 'SELECT') AND has_schema_privilege(r.name, c.relnamespace, 'USAGE')))
    -- A member reads through its group, and so loses the right together with its membership.
    SELECT a.id FROM able a WHERE a.id = 0 OR NOT EXISTS (
        SELECT FROM able g WHERE CASE g.id WHEN 0 THEN true WHEN a.id THEN false ELSE pg_has_role(a.id, g.id, 'USAGE') END
    ) AND NOT pg_has_role(a.id, 'pg_read_all_data', 'USAGE');
END $$;

-- Takes everything from everyone. Then the readers may read, and each remembered login that still exists gets the
-- routines of its job.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.apply_grants()
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
DECLARE
    v_login text;
    v_routine regprocedure;
BEGIN
    PERFORM revoke_everything();
    -- It reads nothing, and every writer of an indexed table must be able to run it.
    GRANT EXECUTE ON FUNCTION locator_key TO PUBLIC;
    PERFORM apply_host_grants();
    FOR v_login IN SELECT grantee_name(reader) FROM readers() reader LOOP
        EXECUTE format('GRANT USAGE ON SCHEMA knowledge_lifecycle TO %s', v_login);
        EXECUTE format('GRANT SELECT ON ALL TABLES IN SCHEMA knowledge_lifecycle TO %s', v_login);
        EXECUTE format('GRANT SELECT ON ALL SEQUENCES IN SCHEMA knowledge_lifecycle TO %s', v_login);
    END LOOP;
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
