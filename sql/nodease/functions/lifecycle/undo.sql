-- Puts back what hide.sql changed. Jobs that the delete cancelled stay cancelled.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.undo_delete(
    organization_id uuid, actor_id uuid, event_id uuid, request_id text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '500ms' AS $$
BEGIN
    PERFORM require_acting_manager(organization_id, actor_id) WHERE NOT owner_acts_for(organization_id, actor_id);
    PERFORM require_not_behind();
    PERFORM require_files_in_place(d.event) FROM cleanup_deletes d
    WHERE d.event = event_id AND d.organization_id = undo_delete.organization_id;
    PERFORM take_back(organization_id, actor_id, event_id, request_id);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.take_back(p_organization uuid, p_actor uuid, p_event uuid, p_request text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    e public.knowledge_ingestion_outbox := (
        SELECT o FROM public.knowledge_ingestion_outbox o
        WHERE o.id = p_event AND o.organization_id = p_organization
            AND o.event_type IN ('document.purge', 'knowledge_base.purge'));
    v_kind text := split_part(e.event_type, '.', 1);
    v_kb uuid := knowledge_base_of(e);
    v_kb_state text;
    d cleanup_deletes;
BEGIN
    IF e.id IS NULL THEN
        PERFORM refuse('resource.hidden');
    END IF;
    -- A refusal that is certain need not wait for the purge's locks.
    PERFORM require_undoable(p_event);
    SELECT kb.lifecycle_state INTO v_kb_state FROM public.knowledge_bases kb
    WHERE kb.id = v_kb AND kb.organization_id = p_organization FOR NO KEY UPDATE;
    -- A claim holds this lock when it marks the delete as started, so one of the two is first.
    PERFORM FROM public.knowledge_ingestion_outbox o WHERE o.id = p_event FOR UPDATE;
    d := require_undoable(p_event);
    IF v_kind = 'document' AND v_kb_state IS DISTINCT FROM 'active' AND v_kb_state IS DISTINCT FROM 'archived' THEN
        PERFORM refuse('resource.deleted', 'knowledge_base_deleted');
    END IF;

    PERFORM set_config('knowledge_lifecycle.purging', 'on', true);
    IF v_kind = 'knowledge_base' THEN
        UPDATE public.knowledge_bases kb SET lifecycle_state = d.before ->> 'lifecycle_state', updated_at = clock_timestamp()
        WHERE kb.id = v_kb AND kb.organization_id = p_organization AND kb.lifecycle_state = 'deleted';
        PERFORM require_unchanged(FOUND);
        PERFORM restore_grants('user_knowledge_permissions', d.before -> 'user_grants');
        PERFORM restore_grants('team_knowledge_permissions', d.before -> 'team_grants');
    END IF;
    PERFORM restore_documents(v_kb, d);
    PERFORM restore_version(v_kb, d);
    IF v_kind = 'document' THEN
        PERFORM reclaim_version(v_kb, d);
    END IF;
    PERFORM set_config('knowledge_lifecycle.purging', '', true);

    UPDATE cleanup_deletes SET state = 'undone', counted = false, ownerless_in = NULL, before = NULL
    WHERE event = p_event;
    UPDATE public.knowledge_ingestion_outbox o
    SET status = 'cancelled', safe_reason_code = 'undone', retryable = false, next_retry_at = NULL,
        dead_lettered_at = NULL, updated_at = clock_timestamp()
    WHERE o.id = p_event;
    PERFORM audit(p_organization, p_actor, p_request, 'knowledge.delete.undo', v_kind, d.target,
        CASE v_kind WHEN 'document' THEN '{"status": "delete_pending"}' ELSE '{"lifecycle_state": "deleted"}' END::jsonb,
        CASE v_kind WHEN 'document' THEN jsonb_build_object('status', (SELECT jsonb_object_keys(d.before -> 'documents')))
            ELSE jsonb_build_object('lifecycle_state', d.before -> 'lifecycle_state') END,
        jsonb_build_object('event_id', p_event, 'knowledge_base_id', v_kb));
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.require_undoable(p_event uuid)
RETURNS knowledge_lifecycle.cleanup_deletes LANGUAGE plpgsql AS $$
DECLARE
    d cleanup_deletes := (SELECT d FROM cleanup_deletes d WHERE d.event = p_event);
    v_status text := (SELECT e.status FROM public.knowledge_ingestion_outbox e WHERE e.id = p_event);
    v_refusal text := CASE
        WHEN d.state = 'undone' THEN 'already_undone'
        WHEN d.state = 'started' OR v_status = 'succeeded' THEN 'cleanup_started'
        WHEN d.state IS DISTINCT FROM 'waiting' THEN 'accepted_before_upgrade'
        WHEN v_status IN ('leased', 'cancelled') THEN 'cleanup_started' END;
BEGIN
    IF v_refusal IS NOT NULL THEN
        PERFORM refuse('resource.deleted', v_refusal);
    END IF;
    RETURN d;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.require_unchanged(p_unchanged boolean)
RETURNS void LANGUAGE sql AS $$
    SELECT knowledge_lifecycle.refuse('resource.deleted', 'rows_changed') WHERE NOT p_unchanged
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.restore_documents(p_kb uuid, d knowledge_lifecycle.cleanup_deletes)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_status text;
    v_ids jsonb;
    v_restored bigint;
BEGIN
    FOR v_status, v_ids IN SELECT * FROM jsonb_each(d.before -> 'documents') LOOP
        UPDATE public.documents doc SET status = v_status, updated_at = clock_timestamp()
        WHERE doc.id = ANY (ARRAY(SELECT jsonb_array_elements_text(v_ids)::uuid))
            AND (doc.knowledge_base_id = p_kb AND doc.status = 'delete_pending') IS TRUE;
        GET DIAGNOSTICS v_restored = ROW_COUNT;
        PERFORM require_unchanged(v_restored = jsonb_array_length(v_ids));
    END LOOP;
END $$;

-- If an ingestion has given the KB another active version since, that one stays: it would have superseded ours anyway.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.restore_version(p_kb uuid, d knowledge_lifecycle.cleanup_deletes)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_was public.document_versions := jsonb_populate_record(
        NULL::public.document_versions, as_object(d.before -> 'version'));
    v_active uuid := (SELECT kb.active_document_version_id FROM public.knowledge_bases kb WHERE kb.id = p_kb);
    -- One that an earlier delete had released was active before ours, and is only back because that was undone first.
    v_free boolean := v_active IS NULL OR EXISTS (SELECT FROM cleanup_deletes u WHERE u.version = v_active AND u.at < d.at);
BEGIN
    IF d.version IS NULL THEN
        RETURN;
    ELSIF v_free AND v_active IS NOT NULL THEN
        PERFORM release_version(v_active, NULL);
    END IF;
    UPDATE public.document_versions v
    SET legacy_document_id = v_was.legacy_document_id, updated_at = clock_timestamp(),
        status = CASE WHEN v_free THEN v_was.status ELSE v.status END,
        superseded_at = CASE WHEN v_free THEN v_was.superseded_at ELSE v.superseded_at END
    WHERE v.id = d.version;
    PERFORM require_unchanged(FOUND);
    UPDATE public.knowledge_bases kb SET active_document_version_id = d.version, updated_at = clock_timestamp()
    WHERE kb.id = p_kb AND v_free;
END $$;

-- An active version that names no document goes with the KB's last live one. Now that this one is live again, a later
-- delete was not the last. Its purge leaves the version, which holds our chunks, so this works even if it has started.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.reclaim_version(p_kb uuid, d knowledge_lifecycle.cleanup_deletes)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_last cleanup_deletes;
BEGIN
    SELECT * INTO v_last FROM cleanup_deletes l WHERE l.ownerless_in = p_kb AND l.at > d.at ORDER BY l.at LIMIT 1 FOR UPDATE;
    IF FOUND AND EXISTS (SELECT FROM public.document_versions v WHERE v.id = v_last.version) THEN
        v_last.before := coalesce(v_last.before, '{"version": {"status": "ready"}}');
        PERFORM restore_version(p_kb, v_last);
        UPDATE cleanup_deletes l SET version = NULL, ownerless_in = NULL WHERE l.event = v_last.event;
    END IF;
END $$;

-- A grant whose user or team has been removed since is left out.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.restore_grants(p_table text, p_grants jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(
        'INSERT INTO public.%1$I SELECT * FROM jsonb_populate_recordset(NULL::public.%1$I, $1) ON CONFLICT DO NOTHING', p_table)
    USING p_grants;
EXCEPTION WHEN foreign_key_violation THEN
    PERFORM restore_grants(p_table, jsonb_build_array(one))
    FROM jsonb_array_elements(p_grants) one WHERE jsonb_array_length(p_grants) > 1;
END $$;
