-- An absent object counts as gone only in a store that is known to be the host's.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.store_is_trusted(p_name text)
RETURNS boolean LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT EXISTS (SELECT FROM trusted_stores s WHERE s.name = p_name)
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.trust_store(p_name text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    INSERT INTO trusted_stores VALUES (p_name) ON CONFLICT DO NOTHING
$$;
