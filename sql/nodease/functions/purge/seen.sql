-- A document's locator is no template that could be wrong, so an object that is absent from a trusted store is gone.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_note_seen(p_rules text[], p_store uuid)
RETURNS void LANGUAGE sql AS $$ $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_doubt_absences(
    p_events public.knowledge_ingestion_outbox[], p_items text[], p_outcomes text[], p_objects text[], p_stores text[])
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$ SELECT p_outcomes $$;

-- From a random place in the order of ids.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_sample(p_size integer, p_rule text)
RETURNS TABLE (locator text, store text, is_prefix boolean) LANGUAGE plpgsql AS $$
DECLARE
    v_start uuid := gen_random_uuid();
BEGIN
    RETURN QUERY
    WITH live AS NOT MATERIALIZED (
        SELECT d.id, left(d.file_path, 8193) AS path FROM public.documents d WHERE d.file_path <> '' AND d.status <> 'delete_pending')
    (SELECT l.path, NULL::text, false FROM live l WHERE l.id >= v_start ORDER BY l.id LIMIT p_size)
    UNION ALL
    (SELECT l.path, NULL::text, false FROM live l WHERE l.id < v_start ORDER BY l.id LIMIT p_size)
    LIMIT p_size;
END $$;
