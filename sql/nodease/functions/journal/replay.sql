-- Makes lost changes again. Each was authorized when it was first made, so neither today's rights nor today's holds
-- refuse it. Each function takes an entry, and changes nothing the second time. No login is granted them.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.replay_request()
RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT 'journal-replay' $$;

-- NULL for a user who was created after the backup.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.replay_actor(p_entry jsonb)
RETURNS uuid LANGUAGE sql STABLE AS $$ SELECT u.id FROM public.users u WHERE u.id = (p_entry ->> 'actor')::uuid $$;

-- Returns 'placed', 'released', 'no_organization' or NULL.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.replay_hold(p_entry jsonb)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '5s' AS $$
DECLARE
    v_place boolean := p_entry ->> 'kind' = 'hold';
    v_organization uuid := p_entry ->> 'organization';
    v_kb uuid := p_entry ->> 'knowledge_base';
    v_name text := p_entry ->> 'name';
    v_at timestamptz := p_entry ->> 'at';
    v_stop boolean := p_entry -> 'stop_cleanup';
BEGIN
    PERFORM pg_advisory_xact_lock(hold_lock_key(v_organization));
    IF NOT v_place THEN
        -- One that was placed after the restore is not the one that was released.
        DELETE FROM legal_holds h
        WHERE h.organization_id = v_organization AND h.knowledge_base_id IS NOT DISTINCT FROM v_kb AND h.name = v_name
            AND h.placed_at <= v_at
        RETURNING h.stops_cleanup INTO v_stop;
    ELSIF NOT host_has_organization(v_organization) THEN
        RETURN 'no_organization';
    ELSE
        -- It would have refused the deletes that were accepted while it was lost, so now it must stop them.
        v_stop := v_stop OR EXISTS (
            SELECT FROM cleanup_deletes d JOIN public.knowledge_ingestion_outbox e ON e.id = d.event
            WHERE d.organization_id = v_organization AND d.at > v_at AND e.status NOT IN ('succeeded', 'cancelled')
                AND (e.target_ref ? 'replay_of') IS NOT TRUE AND (v_kb IS NULL OR v_kb = knowledge_base_of(e)));
        UPDATE legal_holds h SET stops_cleanup = true
        WHERE h.organization_id = v_organization AND h.knowledge_base_id IS NOT DISTINCT FROM v_kb AND h.name = v_name
            AND v_stop AND NOT h.stops_cleanup;
        IF NOT FOUND THEN
            INSERT INTO legal_holds VALUES (v_organization, v_kb, (p_entry ->> 'actor')::uuid, v_at, v_name, v_stop)
            ON CONFLICT DO NOTHING;
        END IF;
    END IF;
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF v_stop AND NOT v_place THEN
        PERFORM unpark(v_organization);
    END IF;
    PERFORM audit_hold(v_place, v_organization, replay_actor(p_entry), v_kb, replay_request(), v_name, v_stop);
    RETURN CASE WHEN v_place THEN 'placed' ELSE 'released' END;
END $$;

-- Returns 'undone', why that is refused, or NULL if there is nothing to undo.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.replay_undo(p_entry jsonb)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '5s' AS $$
DECLARE
    v_refusal text;
BEGIN
    PERFORM take_back((p_entry ->> 'organization')::uuid, replay_actor(p_entry), (p_entry ->> 'event')::uuid, replay_request());
    RETURN 'undone';
EXCEPTION WHEN SQLSTATE 'KL404' THEN
    RETURN NULL;
WHEN SQLSTATE 'KL409' THEN
    GET STACKED DIAGNOSTICS v_refusal = PG_EXCEPTION_DETAIL;
    RETURN nullif(v_refusal, 'already_undone');
END $$;

-- Frees a delete from the grace period and the brake, and takes it past the point of no return.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.mark_replayed(p_event uuid, p_entry jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE public.knowledge_ingestion_outbox e
    SET target_ref = e.target_ref || jsonb_build_object('replay_of', p_entry -> 'event'),
        next_retry_at = CASE WHEN e.status = 'retry_scheduled' THEN clock_timestamp() ELSE e.next_retry_at END
    WHERE e.id = p_event;
    UPDATE cleanup_deletes d SET counted = false, state = 'started', before = NULL, requested_by = (p_entry ->> 'actor')::uuid
    WHERE d.event = p_event;
END $$;

-- Whether the backup has the delete itself, which then takes its own course.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.survived(p_entry jsonb)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM public.knowledge_ingestion_outbox e WHERE e.id = (p_entry ->> 'event')::uuid)
$$;

-- Deletes the recorded documents of these entries one by one, unless the database has their delete too. One is `kept`
-- if the organization that has it now did not ask for its delete.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.replay_document_deletes(p_entries jsonb, OUT deleted bigint, OUT kept uuid[])
LANGUAGE plpgsql SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '5s' AS $$
DECLARE
    r record;
    v_status text;
    v_event uuid;
BEGIN
    deleted := 0;
    kept := '{}';
    FOR r IN
        SELECT entry - 'documents' AS entry, d.id, d.kb, d.organization, EXISTS (
            SELECT FROM cleanup_deletes k JOIN public.knowledge_ingestion_outbox e ON e.id = k.event
            WHERE k.target = d.kb AND k.state = 'started' AND e.event_type = 'knowledge_base.purge'
                AND e.status NOT IN ('succeeded', 'cancelled') OFFSET 0) AS goes_with_its_kb
        FROM jsonb_array_elements(p_entries) entry, jsonb_each_text(entry -> 'documents') recorded, LATERAL (
            SELECT d.id, kb.id, kb.organization_id
            FROM public.documents d JOIN public.knowledge_bases kb ON kb.id = d.knowledge_base_id
            WHERE d.id = recorded.key::uuid AND d.created_at = recorded.value::timestamptz OFFSET 0) d (id, kb, organization)
        WHERE NOT survived(entry)
    LOOP
        IF r.organization IS DISTINCT FROM (r.entry ->> 'organization')::uuid THEN
            kept := kept || r.id;
            CONTINUE;
        END IF;
        CONTINUE WHEN r.goes_with_its_kb;
        PERFORM FROM public.knowledge_bases kb WHERE kb.id = r.kb FOR NO KEY UPDATE;
        SELECT d.status INTO v_status FROM public.documents d WHERE d.id = r.id AND d.knowledge_base_id = r.kb FOR NO KEY UPDATE;
        IF NOT FOUND THEN
            -- It has just been moved, and a second run will find it.
            RAISE lock_not_available;
        ELSIF v_status <> 'delete_pending' THEN
            v_event := record_delete(r.organization, replay_actor(r.entry), replay_request(), 'document', r.id, r.kb,
                jsonb_build_object('status', v_status), '{"status": "delete_pending"}', hide_document(r.kb, r.id, v_status));
        ELSE
            -- Another delete has hidden it. An undo of that one must not bring it back.
            SELECT d.event INTO v_event FROM cleanup_deletes d JOIN public.knowledge_ingestion_outbox e ON e.id = d.event
            WHERE d.target = r.id AND d.state = 'waiting' AND e.event_type = 'document.purge';
            PERFORM host_start(ARRAY(SELECT d.event FROM cleanup_deletes d WHERE d.target = r.kb AND v_event IS NULL));
            CONTINUE WHEN v_event IS NULL;
        END IF;
        PERFORM mark_replayed(v_event, r.entry);
        deleted := deleted + 1;
    END LOOP;
END $$;

-- Takes the entries of a KB's delete, merged into one. It deletes the KB and gives how many `documents` that hid, unless
-- the KB is `kept`, because it is another of the same id, is in another organization or holds documents that were not recorded.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.replay_knowledge_base(p_entry jsonb, OUT documents bigint, OUT kept boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '5s' AS $$
DECLARE
    v_recorded jsonb := p_entry -> 'documents';
    v_at timestamptz := p_entry ->> 'at';
    kb public.knowledge_bases;
    v_event uuid;
BEGIN
    kept := false;
    IF survived(p_entry) THEN
        RETURN;
    END IF;
    SELECT * INTO kb FROM public.knowledge_bases k WHERE k.id = (p_entry #>> '{knowledge_base,id}')::uuid FOR UPDATE;
    IF kb.organization_id IS DISTINCT FROM (p_entry ->> 'organization')::uuid THEN
        kept := FOUND;
        RETURN;
    END IF;
    -- A document whose own delete came first may have gone before the KB's was recorded.
    kept := kb.created_at <> (p_entry #>> '{knowledge_base,created_at}')::timestamptz OR EXISTS (
        SELECT FROM public.documents d
        WHERE d.knowledge_base_id = kb.id AND d.created_at IS DISTINCT FROM (v_recorded ->> d.id::text)::timestamptz
            AND NOT (d.status = 'delete_pending' AND NOT EXISTS (
                SELECT FROM cleanup_deletes own WHERE own.target IN (d.id, kb.id) AND own.state = 'waiting' AND own.at > v_at)));
    IF kept THEN
        RETURN;
    ELSIF kb.lifecycle_state = 'deleted' THEN
        SELECT d.event INTO v_event FROM cleanup_deletes d JOIN public.knowledge_ingestion_outbox e ON e.id = d.event
        WHERE d.target = kb.id AND d.state = 'waiting' AND e.event_type = 'knowledge_base.purge';
    ELSE
        v_event := accept_knowledge_base_delete(kb.organization_id, replay_actor(p_entry), replay_request(), kb.id);
    END IF;
    PERFORM mark_replayed(v_event, p_entry);
    documents := (SELECT d.documents FROM cleanup_deletes d WHERE d.event = v_event);
END $$;

-- The last step: from its commit on, the database knows these segments. `p_segments` maps their names to their sizes.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.finish_replay(p_permit text, p_segments jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
DECLARE
    v_segments bigint;
BEGIN
    PERFORM lock_journal(p_permit);
    INSERT INTO cleanup_journal_segments (name, size) SELECT s.key, s.value::integer FROM jsonb_each_text(p_segments) s
    ON CONFLICT DO NOTHING;
    GET DIAGNOSTICS v_segments = ROW_COUNT;
    INSERT INTO cleanup_history (action, details) VALUES ('journal.replay', jsonb_build_object('segments', v_segments));
END $$;
