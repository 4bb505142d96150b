CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_name()
RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT 'model' $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_steps()
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY[
        'watch_capture', 'next_scan', 'next_review', 'adopt_partition', 'forget_lost_references', 'start_second_runs',
        'stores_in_use', 'rules_to_see', 'settle_unseen', 'inherit_sightings',
        'check_records', 'count_removed', 'records_to_see', 'sample_records', 'returned_owners', 'forget_removals',
        'collection_templates']
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_routines(p_job text)
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_job
        WHEN 'worker' THEN ARRAY['scan_mentions', 'review_references', 'model_status', 'count_without_derived']
        WHEN 'operator' THEN ARRAY[
            'tenant_of', 'short_tenant', 'model_status', 'count_without_derived', 'tables_without_tenant', 'prove_row',
            'prove_tenant', 'list_gaps', 'approve_truncate', 'store_is_trusted']
    END
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_tables()
RETURNS TABLE (name text, privileges text[]) LANGUAGE sql STABLE AS $$
    SELECT t.name, t.privileges FROM knowledge_lifecycle.model_tables t
$$;

-- For the login of a PostgreSQL store, which must leave the model's tables alone. A restore changes their oids, and a
-- rename their names.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_in_model(p_table oid)
RETURNS boolean LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM model_tables t WHERE t.relation = p_table OR t.name = p_table::regclass::text);
END $$;

-- The application's login needs no grant. Its writes run the functions in our indexes, and its ALTER COLUMN looks
-- them up by name.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.apply_host_grants()
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_routine regprocedure;
BEGIN
    GRANT USAGE ON SCHEMA knowledge_lifecycle TO PUBLIC;
    GRANT EXECUTE ON FUNCTION knowledge_lifecycle.as_text(anyelement), knowledge_lifecycle.as_text(bytea),
        knowledge_lifecycle.json_text(jsonb, text[]), knowledge_lifecycle.json_text(anyelement, text[]),
        knowledge_lifecycle.uuid_text, knowledge_lifecycle.number_text, knowledge_lifecycle.is_in_model TO PUBLIC;
    FOR v_routine IN
        SELECT p.oid FROM pg_proc p WHERE p.pronamespace = 'knowledge_lifecycle'::regnamespace AND (
            p.proname IN ('as_json', 'list_items', 'prefix_lengths', 'key_digits', 'locator_prefixes') OR p.proname ~ '^entries_[0-9a-f]{16}$')
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', v_routine);
    END LOOP;
    -- Whoever adds a partition copies its trigger.
    GRANT EXECUTE ON FUNCTION knowledge_lifecycle.capture_row TO PUBLIC;
END $$;
