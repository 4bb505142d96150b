-- Purges the targets of the events that the owner holds. A row tells of one document, or else of an event's
-- target: `state` is that of the document or target, and `progress` what follows for the event.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.purge_targets(
    p_owner text, p_fence text, p_events uuid[], p_closing uuid[], p_documents jsonb, p_budget integer)
RETURNS TABLE (event uuid, document uuid, state text, progress text, documents integer, chunks integer, outcome text)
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
    FROM held_targets(p_owner, p_fence, p_events) t, LATERAL (
        SELECT t.state = 'ready' AND t.event_type = 'document_version.cleanup_superseded',
            t.state = 'ready' AND t.event_type = 'knowledge_base.purge' AND t.event IN (SELECT unnest(p_closing))
    ) kind (version, closing);
    RETURN QUERY SELECT r.key::uuid, NULL::uuid, r.value, r.value, 0, 0, NULL FROM jsonb_each_text(v_refused) r;

    PERFORM set_config('knowledge_lifecycle.purging', 'on', true);
    RETURN QUERY
    SELECT d.event, d.document, d.state,
        CASE WHEN d.state = 'detaching' OR d.event IN (SELECT unnest(v_document_events)) THEN d.state END,
        d.documents, d.chunks, d.outcome
    FROM purge_documents(v_ready, p_documents, p_budget, v_until) d;
    IF v_versions IS NOT NULL THEN
        SELECT * INTO v_states, v_chunks FROM purge_versions(v_versions, p_budget, v_until);
        RETURN QUERY
        SELECT e.id, NULL::uuid, v_states ->> e.version::text, v_states ->> e.version::text, 0,
            -- Two events can name one version.
            CASE WHEN row_number() OVER (PARTITION BY e.version) = 1 THEN (v_chunks -> e.version::text)::integer END, NULL
        FROM unnest(v_version_events, v_versions) e (id, version);
    END IF;
    IF v_kbs IS NOT NULL THEN
        v_states := purge_knowledge_bases(v_kbs, p_budget);
        RETURN QUERY
        SELECT e.id, NULL::uuid, v_states ->> e.kb::text, v_states ->> e.kb::text, 0, 0, NULL
        FROM unnest(v_kb_events, v_kbs) e (id, kb);
    END IF;
    PERFORM set_config('knowledge_lifecycle.purging', '', true);
END $$;

-- Deletes rows for events that the owner holds, adds them to the receipts, and marks the events whose target
-- is gone as succeeded. `p_closing` are the KB events that have reached their last page. The result has
--   succeeded  [event, seconds since the request]
--   left       [event, document or null, state] for whatever is not gone
--   counts     what was added to the receipts, in total
CREATE OR REPLACE FUNCTION knowledge_lifecycle.complete(
    p_owner text, p_fence text, p_events uuid[], p_closing uuid[], p_documents jsonb, p_budget integer)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_gone uuid[];
    v_going uuid[];
    v_counts jsonb;
    v_left json;
BEGIN
    WITH purged AS MATERIALIZED (
        SELECT * FROM purge_targets(p_owner, p_fence, p_events, p_closing, p_documents, p_budget)),
    -- Written as text, so that one parse builds the counts of all events. The total has no event.
    changes AS (
        SELECT p.event, bool_or(p.progress IN ('gone', 'target_missing')) AS gone,
            bool_or(p.progress = 'detaching') AS detaching,
            concat_ws(',',
                '"documents_deleted":' || nullif(sum(p.documents), 0),
                '"chunks_deleted":' || nullif(sum(p.chunks), 0),
                '"objects_deleted":' || nullif(count(*) FILTER (WHERE p.outcome = 'deleted'), 0),
                '"objects_missing":' || nullif(count(*) FILTER (WHERE p.outcome = 'missing'), 0),
                '"objects_shared":' || nullif(count(*) FILTER (WHERE p.outcome = 'shared'), 0),
                '"objects_version_kept":' || nullif(count(*) FILTER (WHERE p.outcome = 'version_kept'), 0),
                '"objects_abandoned":' || nullif(count(*) FILTER (WHERE p.outcome = 'abandoned'), 0),
                CASE WHEN p.event IS NOT NULL AND bool_or(p.progress = 'target_missing') THEN '"target_missing":true' END
            ) AS counts
        FROM purged p GROUP BY ROLLUP (p.event))
    SELECT array_agg(c.event) FILTER (WHERE c.event IS NOT NULL AND c.gone),
        array_agg(c.event) FILTER (WHERE c.event IS NOT NULL AND c.gone IS NOT TRUE AND (c.detaching OR c.counts <> '')),
        '{' || string_agg('"' || coalesce(c.event::text, 'total') || '":{' || c.counts || '}', ',') || '}',
        (SELECT coalesce(json_agg(json_build_array(p.event, p.document, p.state)), '[]')
            FROM purged p WHERE p.state NOT IN ('gone', 'target_missing'))
    INTO v_gone, v_going, v_counts, v_left FROM changes c;

    RETURN json_build_object(
        'succeeded', record_receipts(p_owner, p_fence, v_gone, v_going, v_counts),
        'left', v_left, 'counts', v_counts -> 'total');
END $$;
