-- What a delete changes in the host's tables. The caller has locked the KB; the rest follows the host's
-- own lock order: document, version, job.

-- Cancelling fences the job's worker, and keeps the host's job recovery away from guarded documents.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.cancel_jobs(p_kb uuid, p_documents uuid[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE public.knowledge_document_ingestion_jobs j
    SET status = 'cancelled', retryable = false, safe_reason_code = 'ingestion.lifecycle_blocked',
        owner_token = NULL, fencing_token = NULL, lease_expires_at = NULL, dispatch_lease_expires_at = NULL,
        next_retry_at = NULL, completed_at = clock_timestamp(), updated_at = clock_timestamp()
    WHERE (j.knowledge_base_id = p_kb OR j.document_id = ANY (p_documents))
        AND j.status IN ('pending', 'running', 'retry_scheduled');
END $$;

-- Supersedes a version, and returns what it was. `p_document` becomes its owner if it has none.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.release_version(p_version uuid, p_document uuid)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_was jsonb := (
        SELECT jsonb_build_object(
            'id', v.id, 'status', v.status, 'superseded_at', v.superseded_at, 'legacy_document_id', v.legacy_document_id)
        FROM public.document_versions v WHERE v.id = p_version FOR NO KEY UPDATE);
BEGIN
    UPDATE public.document_versions v
    SET status = 'superseded', superseded_at = clock_timestamp(), updated_at = clock_timestamp(),
        legacy_document_id = coalesce(v.legacy_document_id, p_document)
    WHERE v.id = p_version;
    RETURN v_was;
END $$;

-- Both of these return what undo.sql needs. `documents` maps each status to the documents that had it.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.hide_knowledge_base(p_kb uuid, p_state text)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_version uuid := (
        SELECT v.id FROM public.knowledge_bases kb JOIN public.document_versions v ON v.id = kb.active_document_version_id
        WHERE kb.id = p_kb AND v.knowledge_base_id = p_kb);
    v_now timestamptz := clock_timestamp();
    v_documents jsonb;
    v_before jsonb;
BEGIN
    UPDATE public.knowledge_bases
    SET lifecycle_state = 'deleted', active_document_version_id = NULL, updated_at = v_now
    WHERE id = p_kb;
    -- Not jsonb_object_agg(), whose time grows with the square of a value's length.
    SELECT coalesce(json_object_agg(s.status, s.ids)::jsonb, '{}') INTO v_documents FROM (
        SELECT d.status, array_agg(d.id) FROM (
            SELECT d.id, d.status FROM public.documents d
            WHERE d.knowledge_base_id = p_kb AND d.status <> 'delete_pending' FOR NO KEY UPDATE) d
        GROUP BY d.status) s (status, ids);
    -- Retrieval never looks at the KB's state, only at its documents'.
    UPDATE public.documents SET status = 'delete_pending', updated_at = v_now
    WHERE knowledge_base_id = p_kb AND status <> 'delete_pending';
    v_before := jsonb_build_object(
        'lifecycle_state', p_state, 'documents', v_documents, 'version', release_version(v_version, NULL));
    -- A job need not name its document's KB.
    PERFORM cancel_jobs(p_kb, ARRAY(
        SELECT d.id FROM public.knowledge_document_ingestion_jobs j JOIN public.documents d ON d.id = j.document_id
        WHERE j.status IN ('pending', 'running', 'retry_scheduled') AND j.knowledge_base_id IS DISTINCT FROM p_kb
            AND d.knowledge_base_id = p_kb));
    WITH users AS (DELETE FROM public.user_knowledge_permissions p WHERE p.knowledge_base_id = p_kb RETURNING p),
        teams AS (DELETE FROM public.team_knowledge_permissions p WHERE p.knowledge_base_id = p_kb RETURNING p)
    SELECT v_before || jsonb_build_object('user_grants', ARRAY(SELECT p FROM users), 'team_grants', ARRAY(SELECT p FROM teams))
    INTO v_before;
    RETURN v_before;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.hide_document(p_kb uuid, p_document uuid, p_status text)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_before jsonb := jsonb_build_object('documents', jsonb_build_object(p_status, ARRAY[p_document]));
    v_version uuid;
BEGIN
    UPDATE public.documents SET status = 'delete_pending', updated_at = clock_timestamp() WHERE id = p_document;

    -- An active version with no document is the last live document's. Naming its owner lets the guard
    -- and the purge treat it like the others.
    SELECT v.id INTO v_version FROM public.document_versions v
    WHERE v.id = (SELECT kb.active_document_version_id FROM public.knowledge_bases kb WHERE kb.id = p_kb)
        AND CASE WHEN v.legacy_document_id IS NOT NULL THEN v.legacy_document_id = p_document
            ELSE NOT EXISTS (
                SELECT FROM public.documents d WHERE d.knowledge_base_id = p_kb AND d.status <> 'delete_pending')
        END;
    IF FOUND THEN
        v_before := v_before || jsonb_build_object('version', release_version(v_version, p_document));
        UPDATE public.knowledge_bases SET active_document_version_id = NULL, updated_at = clock_timestamp() WHERE id = p_kb;
    END IF;

    PERFORM cancel_jobs(NULL, ARRAY[p_document]);
    RETURN v_before;
END $$;
