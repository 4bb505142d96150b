-- A delete writes its event itself, so there is never anything to take in.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_take_in(OUT more boolean, OUT blocks boolean)
LANGUAGE sql IMMUTABLE AS $$ SELECT false, false $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_untaken(OUT events bigint, OUT rows bigint, OUT since timestamptz)
LANGUAGE sql IMMUTABLE AS $$ SELECT 0::bigint, 0::bigint, NULL::timestamptz $$;

-- The planner inlines it, so that a count of a large backlog looks up only the deletes of knowledge bases.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_rows(e public.knowledge_ingestion_outbox)
RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT CASE e.event_type WHEN 'knowledge_base.purge' THEN greatest(knowledge_lifecycle.documents_hidden_by(e.id), 1) ELSE 1 END
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.documents_hidden_by(p_event uuid)
RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT max(d.documents) FROM knowledge_lifecycle.cleanup_deletes d WHERE d.event = p_event
$$;
