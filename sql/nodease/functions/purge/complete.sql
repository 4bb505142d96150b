-- One transaction's share of the purge, as one row for each event.
--   state   'gone' if nothing is left of its target, 'more' if the target itself needs another transaction, the reason
--           why it cannot go, or NULL if items are left
--   items   maps the items that are not done to 'more' or a reason
--   counts  what to add to its receipt
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_purge(
    p_events public.knowledge_ingestion_outbox[], p_closing uuid[],
    p_item_events uuid[], p_items text[], p_stamps text[], p_outcomes text[], p_budget integer, p_objects text[])
RETURNS TABLE (event uuid, state text, items jsonb, counts jsonb) LANGUAGE sql AS $$
    SELECT p.event, replace(max(p.state), 'target_missing', 'gone'),
        jsonb_object_agg(p.document, p.document_state) FILTER (WHERE p.document_state IN ('more', 'row_busy')),
        jsonb_strip_nulls(jsonb_build_object(
            'documents_deleted', nullif(sum(p.documents), 0),
            'chunks_deleted', nullif(sum(p.chunks), 0),
            'objects_deleted', nullif(count(*) FILTER (WHERE p.outcome IN ('deleted', 'unverified')), 0),
            'objects_missing', nullif(count(*) FILTER (WHERE p.outcome = 'missing'), 0),
            'objects_shared', nullif(count(*) FILTER (WHERE p.outcome = 'shared'), 0),
            'objects_version_kept', nullif(count(*) FILTER (WHERE p.outcome = 'version_kept'), 0),
            'objects_abandoned', nullif(count(*) FILTER (WHERE p.outcome = 'abandoned'), 0),
            'target_missing', nullif(bool_or(p.state = 'target_missing'), false)))
    FROM (
        SELECT * FROM knowledge_lifecycle.purge_targets(
            ARRAY(SELECT e FROM unnest(p_events) e WHERE NOT knowledge_lifecycle.is_recheck(e)),
            p_closing, p_item_events, p_items::uuid[], p_stamps::integer[], p_outcomes, p_budget, p_objects)
        UNION ALL
        SELECT * FROM knowledge_lifecycle.purge_remembered(
            ARRAY(SELECT e FROM unnest(p_events) e WHERE knowledge_lifecycle.is_recheck(e)), p_item_events, p_outcomes, p_objects::uuid[])) p
    GROUP BY p.event
$$;

-- The same before it is added up: a row tells of one document, or else of an event's target.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.purge_targets(
    p_events public.knowledge_ingestion_outbox[], p_closing uuid[],
    p_item_events uuid[], p_documents uuid[], p_stamps integer[], p_outcomes text[], p_budget integer, p_objects text[])
RETURNS TABLE (
    event uuid, state text, document uuid, document_state text, documents integer, chunks integer, outcome text)
LANGUAGE plpgsql AS $$
DECLARE
    v_until timestamptz := clock_timestamp() + interval '250 ms';
    v_ready jsonb;
    v_refused jsonb;
    v_document_events uuid[];
    v_version_events uuid[];
    v_versions uuid[];
    v_kb_events uuid[];
    v_kbs uuid[];
    v_states jsonb;
    v_chunks jsonb;
BEGIN
    SELECT jsonb_object_agg(t.event::text, t.target::text) FILTER (WHERE t.state = 'ready'),
        jsonb_object_agg(t.event::text, t.state) FILTER (WHERE t.state <> 'ready'),
        array_agg(t.event) FILTER (WHERE t.event_type = 'document.purge'),
        array_agg(t.event) FILTER (WHERE kind.version), array_agg(t.target) FILTER (WHERE kind.version),
        array_agg(t.event) FILTER (WHERE kind.closing), array_agg(t.target) FILTER (WHERE kind.closing)
    INTO v_ready, v_refused, v_document_events, v_version_events, v_versions, v_kb_events, v_kbs
    FROM event_targets(p_events) t, LATERAL (
        SELECT t.state = 'ready' AND t.event_type = 'document_version.cleanup_superseded',
            t.state = 'ready' AND t.event_type = 'knowledge_base.purge' AND t.event IN (SELECT unnest(p_closing))
    ) kind (version, closing);
    RETURN QUERY SELECT r.key::uuid, r.value, NULL::uuid, NULL, 0, 0, NULL FROM jsonb_each_text(v_refused) r;

    PERFORM set_config('knowledge_lifecycle.purging', 'on', true);
    RETURN QUERY
    SELECT d.event, CASE WHEN d.state = 'gone' AND d.event IN (SELECT unnest(v_document_events)) THEN 'gone' END,
        d.document, d.state, d.documents, d.chunks, d.outcome
    FROM purge_documents(v_ready, p_item_events, p_documents, p_stamps, p_outcomes, p_objects::uuid[], p_budget, v_until) d;
    IF v_versions IS NOT NULL THEN
        SELECT * INTO v_states, v_chunks FROM purge_versions(v_versions, p_budget, v_until);
        RETURN QUERY
        SELECT e.id, v_states ->> e.version::text, NULL::uuid, NULL, 0,
            -- Two events can name one version.
            CASE WHEN row_number() OVER (PARTITION BY e.version) = 1 THEN (v_chunks -> e.version::text)::integer END, NULL
        FROM unnest(v_version_events, v_versions) e (id, version);
    END IF;
    IF v_kbs IS NOT NULL THEN
        v_states := purge_knowledge_bases(v_kbs, p_budget);
        INSERT INTO cleanup_proofs (event, organization, actor, requested_at, claimed_at, cause, kind, subject, knowledge_base, erased)
        SELECT DISTINCT ON (e.kb) r.*, 'knowledge_base', e.kb, e.kb, true
        FROM unnest(v_kb_events, v_kbs) e (id, kb), request_for(e.id, e.kb) r WHERE v_states ->> e.kb::text = 'gone';
        RETURN QUERY
        SELECT e.id, v_states ->> e.kb::text, NULL::uuid, NULL, 0, 0, NULL FROM unnest(v_kb_events, v_kbs) e (id, kb);
    END IF;
    PERFORM set_config('knowledge_lifecycle.purging', '', true);
END $$;
