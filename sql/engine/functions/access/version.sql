-- For logins that can read no table.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.installed_version(
    OUT version integer, OUT ready_version integer, OUT oldest_served integer)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT s.version, s.ready_version, s.oldest_served FROM schema_version s
$$;
