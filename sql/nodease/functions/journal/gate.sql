-- What a comparison with the journal reads and records, and the gate that it opens.
--
-- A comparison begins by taking a permit, which names this incarnation of the database and the time. A replica presents
-- it with its claims once the comparison has found nothing lost. So no comparison counts for a database that was
-- restored after it began.

-- A physical restore or a failover changes the first part, and a logical restore the others.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.incarnation()
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT concat_ws('/', extract(epoch FROM pg_postmaster_start_time()), d.oid, pg_relation_filenode('knowledge_lifecycle.cleanup_journal'))
    FROM pg_database d WHERE d.datname = current_database()
$$;

-- `p_permit` is NULL for a replica that has no journal.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_admits(p_permit text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF p_permit IS NULL THEN
        RETURN EXISTS (SELECT FROM cleanup_journal j WHERE j.journal IS NULL);
    ELSIF split_part(p_permit, ' ', 1) <> incarnation() THEN
        RETURN false;
    END IF;
    RETURN extract(epoch FROM clock_timestamp()) - split_part(p_permit, ' ', 2)::numeric < 30
        AND EXISTS (SELECT FROM cleanup_journal j WHERE j.journal IS NOT NULL AND j.lost = 0);
END $$;

-- Those of the events that have yet to be written to the journal.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_unwritten(p_events uuid[])
RETURNS uuid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT e.event FROM cleanup_journal_entries e WHERE e.event = ANY (p_events));
END $$;

--   compared    whether `lost` and `fault` were found by a comparison with this incarnation
--   pending     whether anything has yet to be written
--   privileged  whether this login may note a journal and record a comparison
CREATE OR REPLACE FUNCTION knowledge_lifecycle.journal_state()
RETURNS TABLE (
    journal uuid, checked text, newest text, lost bigint, fault text,
    compared boolean, pending boolean, privileged boolean, permit text)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT j.journal, j.checked, j.newest, j.lost, j.fault, j.incarnation IS NOT DISTINCT FROM incarnation(),
        (SELECT max(e.id) FROM cleanup_journal_entries e) IS NOT NULL, caller_is_owner_or('worker'),
        incarnation() || ' ' || extract(epoch FROM clock_timestamp())
    FROM cleanup_journal j
$$;

-- Maps the names of the next segments to their sizes, or to null if they need not exist.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.journal_segments(p_after text, p_size integer)
RETURNS json LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT coalesce(json_object_agg(s.name, s.size), '{}') FROM (
        SELECT s.name, s.size FROM cleanup_journal_segments s WHERE s.name > p_after ORDER BY s.name LIMIT p_size) s
$$;

-- Whoever changes the journal's tables takes turns here. A delete does not.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.lock_journal(p_permit text)
RETURNS knowledge_lifecycle.cleanup_journal LANGUAGE plpgsql SET lock_timeout = '10s' AS $$
DECLARE
    j cleanup_journal;
BEGIN
    IF split_part(p_permit, ' ', 1) IS DISTINCT FROM incarnation() THEN
        RAISE serialization_failure;
    END IF;
    SELECT * INTO STRICT j FROM cleanup_journal FOR UPDATE;
    -- A segment's name must outlast a crash, or the segment would pass for lost.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN j;
END $$;

-- `p_newest` is the last segment listed, or NULL if the comparison failed. `p_first_lost` is the first of `p_lost`.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.record_comparison(
    p_permit text, p_newest text, p_lost bigint, p_first_lost text, p_fault text)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
DECLARE
    j cleanup_journal := lock_journal(p_permit);
BEGIN
    -- A replay, or a later comparison, may have overtaken this one.
    IF j.journal IS NULL OR EXISTS (SELECT FROM cleanup_journal_segments s WHERE s.name = p_first_lost)
        OR p_lost = 0 AND p_fault IS NULL AND p_newest < j.newest
    THEN
        RETURN false;
    ELSIF p_newest IS NULL THEN
        UPDATE cleanup_journal SET fault = p_fault;
    ELSE
        UPDATE cleanup_journal
        SET fault = p_fault, lost = p_lost, newest = greatest(j.newest, p_newest), incarnation = incarnation(),
            checked = CASE WHEN p_lost = 0 THEN greatest(j.checked, p_newest) ELSE least(j.checked, p_first_lost) END;
    END IF;
    RETURN true;
END $$;

-- The journal may know that the delete was carried out, and its file is then gone.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.require_not_behind()
RETURNS void LANGUAGE sql AS $$
    SELECT knowledge_lifecycle.refuse('resource.deleted', 'behind_journal') FROM knowledge_lifecycle.cleanup_journal j WHERE j.lost > 0
$$;
