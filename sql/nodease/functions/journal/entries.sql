-- An entry is one line of the journal. It is made in the transaction of the change that it records.

-- A KB's documents are spread over entries of 1,000, so that no segment is large.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_entries(
    p_organization uuid, p_actor uuid, p_event uuid, p_at timestamptz, p_kind text, p_target uuid)
RETURNS TABLE (line text) LANGUAGE sql STABLE AS $$
    SELECT (jsonb_build_object(
        'kind', 'delete', 'organization', p_organization, 'actor', p_actor, 'at', p_at, 'event', p_event) || part.fields)::text
    FROM (
        SELECT jsonb_build_object('documents', jsonb_build_object(d.id, d.created_at))
        FROM public.documents d WHERE p_kind = 'document' AND d.id = p_target
        UNION ALL
        SELECT jsonb_build_object('documents', coalesce(page.documents, '{}'), 'knowledge_base',
            jsonb_build_object('id', kb.id, 'created_at', kb.created_at, 'documents', coalesce(page.total, 0)))
        FROM public.knowledge_bases kb LEFT JOIN (
            SELECT jsonb_object_agg(d.id, d.created_at), sum(count(*)) OVER () FROM (
                SELECT d.id, d.created_at, (row_number() OVER () - 1) / 1000 AS page
                FROM public.documents d WHERE d.knowledge_base_id = p_target) d
            GROUP BY d.page) page (documents, total) ON true
        WHERE p_kind = 'knowledge_base' AND kb.id = p_target
    ) part (fields)
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.hold_entry(h knowledge_lifecycle.legal_holds)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        'kind', 'hold', 'organization', h.organization_id, 'actor', h.placed_by, 'at', h.placed_at,
        'knowledge_base', h.knowledge_base_id, 'name', h.name, 'stop_cleanup', h.stops_cleanup)::text
$$;

-- Called for every audit row, after its change.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.add_to_journal(
    p_organization uuid, p_actor uuid, p_action text, p_target_type text, p_target uuid, p_more jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_kb uuid := CASE p_target_type WHEN 'knowledge_base' THEN p_target END;
    v_now timestamptz := clock_timestamp();
    v_line text;
BEGIN
    IF NOT EXISTS (SELECT FROM cleanup_journal j, cleanup_journal_switch s WHERE j.journal IS NOT NULL OR s.last_value = 1) THEN
        RETURN;
    END IF;
    CASE p_action
    WHEN 'knowledge.delete' THEN
        INSERT INTO cleanup_journal_entries (organization_id, event, line)
        SELECT p_organization, (p_more ->> 'event_id')::uuid, e.line
        FROM delete_entries(p_organization, p_actor, (p_more ->> 'event_id')::uuid, v_now, p_target_type, p_target) e;
        RETURN;
    WHEN 'knowledge.delete.undo' THEN
        v_line := jsonb_build_object(
            'kind', 'undo', 'organization', p_organization, 'actor', p_actor, 'at', v_now, 'event', p_more -> 'event_id');
    WHEN 'knowledge.hold.place' THEN
        SELECT hold_entry(h) INTO STRICT v_line FROM legal_holds h
        WHERE h.organization_id = p_organization AND h.knowledge_base_id IS NOT DISTINCT FROM v_kb
            AND h.name = coalesce(p_more ->> 'name', '');
    WHEN 'knowledge.hold.release' THEN
        v_line := jsonb_build_object(
            'kind', 'release', 'organization', p_organization, 'actor', p_actor, 'at', v_now,
            'knowledge_base', v_kb, 'name', coalesce(p_more ->> 'name', ''));
    ELSE
        RETURN;
    END CASE;
    INSERT INTO cleanup_journal_entries (organization_id, line) VALUES (p_organization, v_line);
END $$;

-- Whether an undo or a change of holds in this organization has yet to be written.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.journal_lacks(p_organization uuid)
RETURNS boolean LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM cleanup_journal j, cleanup_journal_entries e
        WHERE j.journal IS NOT NULL AND e.event IS NULL AND e.organization_id = p_organization
            AND (caller_is_owner_or('gateway') OR p_organization = ANY (visible_organizations())))
$$;
