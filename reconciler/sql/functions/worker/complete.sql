-- Deletes rows for events that the owner holds, adds them to the receipts, and marks the events whose target
-- is gone as succeeded. `p_closing` are the KB events that have reached their last page. The result has
--   succeeded  [event, seconds since the request]
--   left       [event, document or null, state] for whatever is not gone
--   counts     what was added to the receipts, in total
CREATE OR REPLACE FUNCTION knowledge_lifecycle.complete(
    p_owner text, p_fence text, p_events uuid[], p_closing uuid[], p_documents jsonb, p_budget integer)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_until timestamptz := clock_timestamp() + interval '250 ms';
    v_events uuid[];
    v_types text[];
    v_targets uuid[];
    v_states text[];
    v_ready jsonb;
    v_versions uuid[];
    v_kbs uuid[];
    v_counts jsonb;
    v_document_states jsonb;
    v_left jsonb;
    v_version_states jsonb;
    v_version_chunks jsonb;
    v_kb_states jsonb;
    v_changes jsonb;
    v_event_states jsonb;
BEGIN
    SELECT array_agg(t.event), array_agg(t.event_type), array_agg(t.target), array_agg(t.state),
        jsonb_object_agg(t.event, t.target) FILTER (WHERE t.state = 'ready'),
        array_agg(t.target) FILTER (WHERE t.state = 'ready' AND t.event_type = 'document_version.cleanup_superseded'),
        array_agg(t.target) FILTER (WHERE t.state = 'ready' AND t.event IN (SELECT unnest(p_closing))
            AND t.event_type = 'knowledge_base.purge')
    INTO v_events, v_types, v_targets, v_states, v_ready, v_versions, v_kbs
    FROM held_targets(p_owner, p_fence, p_events) t;

    PERFORM set_config('knowledge_lifecycle.purging', 'on', true);
    WITH purged AS MATERIALIZED (SELECT * FROM purge_documents(v_ready, p_documents, p_budget, v_until)),
    -- 'detaching' sorts first, so it shows that any document of the event made that kind of progress.
    per_event AS (
        SELECT p.event, min(p.state) AS state, jsonb_strip_nulls(jsonb_build_object(
            'documents_deleted', nullif(count(*) FILTER (WHERE p.counted AND p.state = 'gone'), 0),
            'chunks_deleted', nullif(sum(p.chunks) FILTER (WHERE p.counted), 0),
            'objects_deleted', nullif(count(*) FILTER (WHERE p.counted AND p.outcome = 'deleted'), 0),
            'objects_missing', nullif(count(*) FILTER (WHERE p.counted AND p.outcome = 'missing'), 0),
            'objects_shared', nullif(count(*) FILTER (WHERE p.counted AND p.outcome = 'shared'), 0),
            'objects_version_kept', nullif(count(*) FILTER (WHERE p.counted AND p.outcome = 'version_kept'), 0),
            'objects_abandoned', nullif(count(*) FILTER (WHERE p.counted AND p.outcome = 'abandoned'), 0))) AS counts
        FROM purged p GROUP BY p.event)
    SELECT jsonb_object_agg(e.event, e.counts), jsonb_object_agg(e.event, e.state),
        (SELECT jsonb_agg(jsonb_build_array(p.event, p.document, p.state)) FROM purged p WHERE p.state <> 'gone')
    INTO v_counts, v_document_states, v_left FROM per_event e;

    IF v_versions IS NOT NULL THEN
        SELECT * INTO v_version_states, v_version_chunks FROM purge_versions(v_versions, p_budget, v_until);
    END IF;
    IF v_kbs IS NOT NULL THEN
        v_kb_states := purge_knowledge_bases(v_kbs, p_budget);
    END IF;
    PERFORM set_config('knowledge_lifecycle.purging', '', true);

    SELECT jsonb_object_agg(e.id, jsonb_build_array(e.state, e.counts)) FILTER (
            WHERE e.state IN ('gone', 'target_missing', 'detaching') OR e.counts <> '{}'),
        jsonb_agg(jsonb_build_array(e.id, NULL, e.state)) FILTER (
            WHERE e.state NOT IN ('gone', 'target_missing') AND NOT e.as_its_document)
    INTO v_changes, v_event_states
    FROM (
        SELECT t.id, t.state = 'ready' AND t.type = 'document.purge',
            CASE WHEN t.state <> 'ready' THEN t.state
                WHEN t.type = 'document.purge' THEN v_document_states ->> t.id::text
                WHEN t.type = 'knowledge_base.purge' THEN coalesce(v_kb_states ->> t.target::text,
                    CASE WHEN v_document_states ->> t.id::text = 'detaching' THEN 'detaching' END)
                ELSE v_version_states ->> t.target::text
            END,
            CASE WHEN t.type = 'document_version.cleanup_superseded' AND t.state = 'ready'
                    AND v_version_chunks ? t.target::text
                    AND row_number() OVER (PARTITION BY t.target, t.type, t.state) = 1
                THEN jsonb_build_object('chunks_deleted', v_version_chunks -> t.target::text)
                ELSE coalesce(v_counts -> t.id::text, '{}')
            END
        FROM unnest(v_events, v_types, v_targets, v_states) t (id, type, target, state)
    ) e (id, as_its_document, state, counts);

    RETURN json_build_object(
        'succeeded', record_receipts(p_owner, p_fence, coalesce(v_changes, '{}')),
        'left', coalesce(v_left, '[]') || coalesce(v_event_states, '[]'),
        'counts', (
            SELECT coalesce(json_object_agg(total.key, total.n), '{}') FROM (
                SELECT c.key, sum(c.value::bigint)
                FROM jsonb_each(v_changes) change, jsonb_each(change.value -> 1) c GROUP BY 1) total (key, n)));
END $$;
