-- Starting and ending the use of a journal.

-- Notes the first use, and makes entries of the holds in force and the unfinished deletes. `p_journal` is the id in the
-- segments that exist already, if any do.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.start_journal(p_permit text, p_journal text)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    IF (lock_journal(p_permit)).journal IS NOT NULL THEN
        RETURN false;
    END IF;
    PERFORM setval('cleanup_journal_switch', 1);
    -- Waits out the deletes that missed the switch, and at once lets the next ones in.
    BEGIN
        LOCK cleanup_deletes IN SHARE MODE;
        RAISE SQLSTATE 'KL200';
    EXCEPTION WHEN SQLSTATE 'KL200' THEN
    END;
    LOCK legal_holds IN SHARE MODE;

    UPDATE cleanup_journal SET journal = coalesce(p_journal::uuid, gen_random_uuid());
    -- So that there is always a segment, whose absence tells an empty folder from the journal.
    INSERT INTO cleanup_journal_entries (line) VALUES (jsonb_build_object('kind', 'start', 'at', clock_timestamp()));
    INSERT INTO cleanup_journal_entries (organization_id, line) SELECT h.organization_id, hold_entry(h) FROM legal_holds h;
    INSERT INTO cleanup_journal_entries (organization_id, event, line)
    SELECT e.organization_id, e.id, entry.line FROM (
        SELECT e.id, e.organization_id, e.created_at, t.kind, t.id AS target, requester_of(e) AS actor
        FROM public.knowledge_ingestion_outbox e,
            LATERAL (SELECT split_part(e.event_type, '.', 1), as_uuid(target_of(e)) OFFSET 0) t (kind, id)
        WHERE e.status IN ('pending', 'leased', 'retry_scheduled', 'dead_lettered')
            AND e.event_type IN ('document.purge', 'knowledge_base.purge') AND NOT is_recheck(e)
            -- An event whose target is live deletes nothing, and neither may its replay.
            AND CASE t.kind
                WHEN 'document' THEN (SELECT d.status = 'delete_pending' FROM public.documents d WHERE d.id = t.id)
                ELSE (SELECT kb.lifecycle_state = 'deleted' FROM public.knowledge_bases kb WHERE kb.id = t.id) END
        ORDER BY e.created_at OFFSET 0
    ) e, delete_entries(e.organization_id, e.actor, e.id, e.created_at, e.kind, e.target) entry;
    INSERT INTO cleanup_history (action) VALUES ('journal.start');
    RETURN true;
END $$;

-- The segments stay known, so the same journal can be taken up again, and so can an empty one.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.stop_journal()
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    PERFORM require_control(NULL);
    UPDATE cleanup_journal SET journal = NULL, checked = '', newest = '', lost = 0, fault = NULL, incarnation = NULL;
    UPDATE cleanup_journal_segments s SET entries = NULL, size = NULL WHERE s.entries IS NOT NULL OR s.size IS NOT NULL;
    DELETE FROM cleanup_journal_entries;
    INSERT INTO cleanup_history (action) VALUES ('journal.stop');
    PERFORM setval('cleanup_journal_switch', 0);
END $$;
