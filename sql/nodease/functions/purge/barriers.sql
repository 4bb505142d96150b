-- Nodease's side of the safety net.

-- The cleanup of a superseded version is routine: it has no grace period, and the brake neither counts nor stops it.
-- The same goes for a delete that is replayed from the journal.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_is_request(e public.knowledge_ingestion_outbox)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT e.event_type <> 'document_version.cleanup_superseded' AND (e.target_ref ? 'replay_of') IS NOT TRUE
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_has_organization(p_organization uuid)
RETURNS boolean LANGUAGE sql STABLE AS $$ SELECT EXISTS (SELECT FROM public.organization o WHERE o.id = p_organization) $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_requests(p_organization uuid, p_from timestamptz, p_to timestamptz)
RETURNS TABLE (at timestamptz, size bigint) LANGUAGE sql STABLE AS $$
    SELECT d.at, d.documents FROM knowledge_lifecycle.cleanup_deletes d
    WHERE d.organization_id = p_organization AND d.at BETWEEN p_from AND p_to AND d.counted
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_approve(
    p_tripped uuid[], p_organization uuid, OUT events bigint, OUT size bigint)
LANGUAGE sql AS $$
    WITH approved AS (
        UPDATE knowledge_lifecycle.cleanup_deletes d SET counted = false
        WHERE d.organization_id = ANY (p_tripped) AND d.counted RETURNING d.event, d.documents)
    SELECT count(*), coalesce(sum(a.documents), 0)::bigint
    FROM approved a JOIN public.knowledge_ingestion_outbox e ON e.id = a.event WHERE e.status NOT IN ('succeeded', 'cancelled')
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_grace(e public.knowledge_ingestion_outbox, p knowledge_lifecycle.cleanup_policy)
RETURNS interval LANGUAGE sql IMMUTABLE AS $$ SELECT p.grace $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_last_due(e public.knowledge_ingestion_outbox, p_grace interval)
RETURNS timestamptz LANGUAGE sql STABLE AS $$ SELECT e.created_at + p_grace $$;

-- An event means the same whenever it is read.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_refresh(p_events uuid[])
RETURNS void LANGUAGE sql AS $$ $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_start(p_events uuid[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE cleanup_deletes d SET state = 'started', before = NULL WHERE d.event = ANY (p_events) AND d.state = 'waiting';
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_forget(p_events uuid[])
RETURNS void LANGUAGE sql AS $$ DELETE FROM knowledge_lifecycle.cleanup_deletes d WHERE d.event = ANY (p_events) $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.knowledge_base_of(e public.knowledge_ingestion_outbox)
RETURNS uuid LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_target uuid := as_uuid(target_of(e));
BEGIN
    IF is_recheck(e) THEN
        RETURN as_uuid(e.target_ref ->> 'knowledge_base_id');
    END IF;
    RETURN CASE e.event_type
        WHEN 'knowledge_base.purge' THEN v_target
        WHEN 'document.purge' THEN (SELECT d.knowledge_base_id FROM public.documents d WHERE d.id = v_target)
        ELSE (SELECT v.knowledge_base_id FROM public.document_versions v WHERE v.id = v_target) END;
END $$;

-- Other holds only refuse new deletes.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_barriers(p_events uuid[])
RETURNS TABLE (event uuid, reason text, until timestamptz) LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM legal_holds h WHERE h.stops_cleanup) THEN
        RETURN QUERY
        SELECT e.id, 'on_hold', 'infinity'::timestamptz FROM public.knowledge_ingestion_outbox e
        WHERE e.id = ANY (p_events) AND EXISTS (
            SELECT FROM legal_holds h WHERE h.stops_cleanup AND h.organization_id = e.organization_id
                AND (h.knowledge_base_id IS NULL OR h.knowledge_base_id = knowledge_base_of(e)) OFFSET 0);
    END IF;
END $$;

-- A hidden document keeps a shared object as a live one does, unless its cleanup has started and can go on.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.keeps_its_object(p_document uuid, p_kb uuid)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_started uuid[];
    v_deletes integer;
BEGIN
    -- A finished event was for an earlier row with this id.
    SELECT count(*), coalesce(array_agg(d.event) FILTER (WHERE d.state <> 'waiting'), '{}') INTO v_deletes, v_started
    FROM cleanup_deletes d WHERE d.target IN (p_document, p_kb) AND EXISTS (
        SELECT FROM public.knowledge_ingestion_outbox e WHERE e.id = d.event AND e.status NOT IN ('succeeded', 'cancelled') OFFSET 0);
    RETURN v_deletes > 0 AND (v_started = '{}' OR cardinality(v_started) = (SELECT count(*) FROM stopped_events(v_started)));
END $$;
