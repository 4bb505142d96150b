-- Deleting documents and KBs that the caller has locked and emptied. What refers to them can be a long
-- history, so each call clears at most `p_limit` rows of a kind, and returns false if it must be called again.

-- A trigger or a row policy of the host's can skip a delete without an error.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.require_deleted(p_deleted boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT p_deleted THEN
        RAISE triggered_action_exception USING MESSAGE = 'a delete was skipped';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_document_rows(p_documents uuid[], p_limit integer)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    -- A version that still holds another document's chunks stays: without it they would count as
    -- unversioned, and could become retrievable.
    v_versions uuid[] := ARRAY(
        SELECT v.id FROM public.document_versions v
        WHERE v.legacy_document_id = ANY (p_documents)
            AND NOT EXISTS (SELECT FROM public.document_chunks c WHERE c.document_version_id = v.id OFFSET 0)
        LIMIT p_limit);
    v_changed integer;
BEGIN
    -- Both links in one update: a second would recheck the job's KB, and wait for an ingestion there.
    UPDATE public.knowledge_document_ingestion_jobs j
    SET document_id = NULL, result_document_version_id = CASE
        WHEN j.result_document_version_id NOT IN (SELECT unnest(v_versions)) THEN j.result_document_version_id END
    WHERE j.id = ANY (ARRAY(
        SELECT s.id FROM public.knowledge_document_ingestion_jobs s
        WHERE s.document_id = ANY (p_documents) LIMIT p_limit));
    GET DIAGNOSTICS v_changed = ROW_COUNT;
    DELETE FROM public.document_versions v WHERE v.id = ANY (v_versions);
    IF p_limit IN (v_changed, cardinality(v_versions)) THEN
        RETURN false;
    END IF;

    DELETE FROM public.documents d WHERE d.id = ANY (p_documents);
    GET DIAGNOSTICS v_changed = ROW_COUNT;
    PERFORM require_deleted(v_changed = cardinality(p_documents));
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_knowledge_base_rows(p_kbs uuid[], p_limit integer)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_table text;
    v_change text;
    v_left integer := p_limit;
    v_changed integer;
BEGIN
    FOR v_table, v_change IN VALUES
        ('rag_answer_runs', 'UPDATE public.%1$I SET knowledge_base_id = NULL'),
        ('knowledge_ingestion_outbox', 'UPDATE public.%1$I SET knowledge_base_id = NULL'),
        ('knowledge_document_ingestion_jobs', 'UPDATE public.%1$I SET knowledge_base_id = NULL'),
        ('document_versions', 'DELETE FROM public.%1$I'),
        ('knowledge_collection_items', 'DELETE FROM public.%1$I'),
        ('source_policy_kb_use_grants', 'DELETE FROM public.%1$I'),
        ('source_authorization_provenance', 'DELETE FROM public.%1$I'),
        ('user_knowledge_permissions', 'DELETE FROM public.%1$I'),
        ('team_knowledge_permissions', 'DELETE FROM public.%1$I')
    LOOP
        EXECUTE format(v_change || ' WHERE id = ANY (ARRAY(
            SELECT id FROM public.%1$I WHERE knowledge_base_id = ANY ((SELECT $1)::uuid[]) LIMIT $2 FOR UPDATE))',
            v_table) USING p_kbs, v_left;
        GET DIAGNOSTICS v_changed = ROW_COUNT;
        v_left := v_left - v_changed;
        IF v_left = 0 THEN
            RETURN false;
        END IF;
    END LOOP;

    DELETE FROM public.knowledge_bases kb WHERE kb.id = ANY (p_kbs);
    GET DIAGNOSTICS v_changed = ROW_COUNT;
    PERFORM require_deleted(v_changed = cardinality(p_kbs));
    RETURN true;
END $$;
