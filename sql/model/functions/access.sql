CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_name()
RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT 'model' $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_steps()
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$ SELECT ARRAY['next_scan'] $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_routines(p_job text)
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_job
        WHEN 'worker' THEN ARRAY['scan_mentions', 'model_status']
        WHEN 'operator' THEN ARRAY['tenant_of', 'model_status', 'tables_without_tenant']
    END
$$;

-- The application's login needs no grant. Its writes run the functions in our indexes, and its ALTER COLUMN looks
-- them up by name.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.apply_host_grants()
RETURNS void LANGUAGE sql AS $$
    GRANT USAGE ON SCHEMA knowledge_lifecycle TO PUBLIC;
    GRANT EXECUTE ON FUNCTION knowledge_lifecycle.as_text, knowledge_lifecycle.json_text(jsonb, text[]),
        knowledge_lifecycle.json_text(anyelement, text[]) TO PUBLIC
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.create_host_entries()
RETURNS void LANGUAGE sql AS $$ $$;
