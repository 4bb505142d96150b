-- A delete writes its event itself, so there is never anything to take in.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_take_in(OUT more boolean, OUT blocks boolean)
LANGUAGE sql IMMUTABLE AS $$ SELECT false, false $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_untaken(OUT events bigint, OUT rows bigint, OUT since timestamptz)
LANGUAGE sql IMMUTABLE AS $$ SELECT 0::bigint, 0::bigint, NULL::timestamptz $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_rows(e public.knowledge_ingestion_outbox)
RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT greatest(max(d.documents), 1) FROM knowledge_lifecycle.cleanup_deletes d WHERE d.event = e.id
$$;
