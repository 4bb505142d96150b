-- What deleting these documents and KBs would remove. It raises as the deletes would, and changes nothing.
-- An object that a live document outside the set names in the same spelling is counted as shared.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.count_delete(
    organization_id uuid, actor_id uuid, document_ids uuid[], knowledge_base_ids uuid[])
RETURNS json LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_kb uuid;
    v_operation text;
BEGIN
    FOR v_kb, v_operation IN
        SELECT unnest(knowledge_base_ids), 'delete'
        UNION
        SELECT d.knowledge_base_id, 'delete_document'
        FROM unnest(document_ids) wanted (id) LEFT JOIN public.documents d ON d.id = wanted.id AND d.status <> 'delete_pending'
    LOOP
        PERFORM authorize(organization_id, actor_id, v_kb, v_operation);
        IF under_legal_hold(organization_id, v_kb) THEN
            PERFORM refuse('policy.denied', 'legal_hold');
        END IF;
    END LOOP;
    RETURN count_contents(document_ids, knowledge_base_ids);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.count_contents(p_documents uuid[], p_kbs uuid[])
RETURNS json LANGUAGE sql STABLE AS $$
    WITH going AS (
        SELECT d.id, d.file_path FROM public.documents d
        WHERE (d.id = ANY (p_documents) OR d.knowledge_base_id = ANY (p_kbs)) AND d.status <> 'delete_pending'
    ), objects AS (
        SELECT (
            SELECT count(*) FROM public.documents d
            WHERE knowledge_lifecycle.locator_key(d.file_path) = knowledge_lifecycle.locator_key(g.file_path)
                AND d.file_path = g.file_path AND d.status <> 'delete_pending') > count(*) AS shared
        FROM going g WHERE g.file_path <> '' GROUP BY g.file_path)
    SELECT json_build_object(
        'knowledge_bases', (SELECT count(DISTINCT id) FROM unnest(p_kbs) id),
        'documents', (SELECT count(*) FROM going),
        'chunks', (SELECT count(*) FROM public.document_chunks c WHERE c.document_id IN (SELECT g.id FROM going g)),
        'objects', count(*) FILTER (WHERE NOT o.shared), 'objects_shared', count(*) FILTER (WHERE o.shared))
    FROM objects o
$$;
