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

CREATE OR REPLACE FUNCTION knowledge_lifecycle.hide_knowledge_base(p_kb uuid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_version uuid := (SELECT kb.active_document_version_id FROM public.knowledge_bases kb WHERE kb.id = p_kb);
    v_now timestamptz := clock_timestamp();
BEGIN
    UPDATE public.knowledge_bases
    SET lifecycle_state = 'deleted', active_document_version_id = NULL, updated_at = v_now
    WHERE id = p_kb;
    -- Retrieval never looks at the KB's state, only at its documents'.
    UPDATE public.documents SET status = 'delete_pending', updated_at = v_now
    WHERE knowledge_base_id = p_kb AND status <> 'delete_pending';
    UPDATE public.document_versions SET status = 'superseded', superseded_at = v_now, updated_at = v_now
    WHERE id = v_version AND knowledge_base_id = p_kb;
    -- A job need not name its document's KB.
    PERFORM cancel_jobs(p_kb, ARRAY(
        SELECT d.id FROM public.knowledge_document_ingestion_jobs j JOIN public.documents d ON d.id = j.document_id
        WHERE j.status IN ('pending', 'running', 'retry_scheduled') AND j.knowledge_base_id IS DISTINCT FROM p_kb
            AND d.knowledge_base_id = p_kb));
    DELETE FROM public.user_knowledge_permissions WHERE knowledge_base_id = p_kb;
    DELETE FROM public.team_knowledge_permissions WHERE knowledge_base_id = p_kb;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.hide_document(p_kb uuid, p_document uuid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    UPDATE public.documents SET status = 'delete_pending', updated_at = v_now WHERE id = p_document;

    -- An active version with no document is the last live document's. Naming its owner lets the guard
    -- and the purge treat it like the others.
    UPDATE public.document_versions v
    SET status = 'superseded', superseded_at = v_now, updated_at = v_now, legacy_document_id = p_document
    WHERE v.id = (SELECT kb.active_document_version_id FROM public.knowledge_bases kb WHERE kb.id = p_kb)
        AND CASE WHEN v.legacy_document_id IS NOT NULL THEN v.legacy_document_id = p_document
            ELSE NOT EXISTS (
                SELECT FROM public.documents d WHERE d.knowledge_base_id = p_kb AND d.status <> 'delete_pending')
        END;
    IF FOUND THEN
        UPDATE public.knowledge_bases SET active_document_version_id = NULL, updated_at = v_now WHERE id = p_kb;
    END IF;

    PERFORM cancel_jobs(NULL, ARRAY[p_document]);
END $$;
