-- What `doctor` needs to know when its login can read no table and see no other login's sessions.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.recorded_definitions()
RETURNS SETOF knowledge_lifecycle.installed_definitions
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT * FROM installed_definitions
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.oldest_transaction()
RETURNS interval LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT clock_timestamp() - least(
        (SELECT min(a.xact_start) FROM pg_stat_activity a
         WHERE a.datname = current_database() AND a.backend_type = 'client backend' AND a.pid <> pg_backend_pid()),
        (SELECT min(x.prepared) FROM pg_prepared_xacts x WHERE x.database = current_database()))
$$;
