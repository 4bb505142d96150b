-- The proof of a 'document', a 'knowledge_base' or an 'organization': read_proof()'s sums, with the rows that are `live`
-- or `hidden` and the events that are `unfinished`. What the login may not see looks as if it had never existed.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.prove(p_kind text, p_id uuid)
RETURNS jsonb LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    v_visible uuid[] := visible_organizations();
    v_kbs uuid[];
    v_events uuid[];
    v_proof jsonb;
    v_rows jsonb;
BEGIN
    CASE p_kind
    WHEN 'organization' THEN
        PERFORM require_visible(p_id, v_visible);
        v_proof := (read_proof(NULL, ARRAY[p_id::text], NULL)).proof;
        v_kbs := ARRAY(SELECT kb.id FROM public.knowledge_bases kb WHERE kb.organization_id = p_id);
    WHEN 'knowledge_base' THEN
        v_proof := (read_proof(NULL, ARRAY(
            SELECT o.id FROM (
                SELECT p.organization FROM cleanup_proofs p WHERE p.subject = p_id
                UNION SELECT kb.organization_id::text FROM public.knowledge_bases kb WHERE kb.id = p_id) o (id)
            WHERE v_visible IS NULL OR o.id::uuid = ANY (v_visible)), p_id)).proof;
        v_kbs := ARRAY(SELECT kb.id FROM public.knowledge_bases kb WHERE kb.id = p_id);
    WHEN 'document' THEN
        v_proof := (read_proof(coalesce(p_id, gen_random_uuid()), v_visible::text[], NULL)).proof;
        v_kbs := ARRAY(SELECT d.knowledge_base_id FROM public.documents d WHERE d.id = p_id);
    END CASE;

    -- Whoever may see an erasure must also learn that its id is in use again, wherever that is.
    IF v_proof -> 'erased_rows' = '{}' AND v_visible IS NOT NULL THEN
        v_kbs := ARRAY(SELECT kb.id FROM public.knowledge_bases kb WHERE kb.id = ANY (v_kbs) AND kb.organization_id = ANY (v_visible));
    END IF;
    SELECT jsonb_build_object('live', count(*) FILTER (WHERE NOT r.hidden), 'hidden', count(*) FILTER (WHERE r.hidden))
    INTO v_rows FROM (
        SELECT kb.lifecycle_state = 'deleted' FROM public.knowledge_bases kb WHERE kb.id = ANY (v_kbs) AND p_kind <> 'document'
        UNION ALL
        SELECT d.status = 'delete_pending' FROM public.documents d
        WHERE d.knowledge_base_id = ANY (v_kbs) AND (p_kind <> 'document' OR d.id = p_id)) r (hidden);

    v_events := ARRAY(SELECT d.event FROM cleanup_deletes d WHERE d.target = ANY (v_kbs || p_id) AND v_kbs <> '{}');
    RETURN v_proof || v_rows || jsonb_build_object('faults', EXISTS (SELECT FROM host_faults()), 'unfinished', ARRAY(
        SELECT jsonb_build_object(
            'event', e.id, 'actor', requester_of(e), 'requested_at', e.created_at, 'status', e.status, 'reason', e.safe_reason_code)
        FROM public.knowledge_ingestion_outbox e
        WHERE e.id = ANY (ARRAY(
            SELECT e.id FROM public.knowledge_ingestion_outbox e
            WHERE CASE p_kind WHEN 'organization' THEN e.organization_id = p_id ELSE e.id = ANY (v_events) END
                AND e.event_type IN ('document.purge', 'knowledge_base.purge') AND e.status NOT IN ('succeeded', 'cancelled')
                AND (v_visible IS NULL OR e.organization_id = ANY (v_visible))
            ORDER BY e.created_at LIMIT 20))
        ORDER BY e.created_at));
END $$;
