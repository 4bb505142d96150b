CREATE OR REPLACE FUNCTION knowledge_lifecycle.queue_status()
RETURNS json LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT (to_jsonb(snapshot(visible)) || jsonb_build_object('organizations', cardinality(visible)))::json
    FROM visible_organizations() visible
$$;

-- The ids of our events, newest first. `p_filter` may hold event, organization, statuses, reason, type, document,
-- knowledge_base, since (in seconds), actor and request_id; `known_reasons` says which codes are not "other"; `after`
-- is the last event of the page before.
-- No index has this order, so each call sorts all that match: to get them all, call it once with no limit.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.list_event_ids(p_filter jsonb, p_limit bigint)
RETURNS SETOF uuid LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    v_visible uuid[] := visible_organizations();
    f record;
    v_after_time timestamptz;
    v_kb_of_document uuid;
    v_requested uuid[];
BEGIN
    SELECT * INTO f FROM jsonb_to_record(p_filter) AS (
        event uuid, organization uuid, statuses text[], reason text, known_reasons text[], type text,
        document uuid, knowledge_base uuid, since float8, actor uuid, request_id text, after uuid);
    PERFORM require_visible(f.organization, v_visible);
    v_kb_of_document := (SELECT d.knowledge_base_id FROM public.documents d WHERE d.id = f.document);
    SELECT e.created_at INTO v_after_time FROM public.knowledge_ingestion_outbox e
    WHERE e.id = f.after AND (v_visible IS NULL OR e.organization_id = ANY (v_visible));
    IF f.after IS NOT NULL AND NOT FOUND THEN
        PERFORM refuse('resource.hidden');
    END IF;
    -- An array is searched through a hash. A subquery that outgrew work_mem would be read again for each event.
    IF f.actor IS NOT NULL OR f.request_id IS NOT NULL THEN
        v_requested := ARRAY(
            SELECT as_uuid(a.audit_metadata ->> 'event_id') FROM public.audit_logs a
            WHERE a.action = 'knowledge.delete' AND (f.actor IS NULL OR a.actor_id = f.actor)
                AND (f.request_id IS NULL OR a.audit_metadata ->> 'request_id' = f.request_id));
    END IF;

    RETURN QUERY
    SELECT s.id FROM public.knowledge_ingestion_outbox s
    WHERE s.event_type = ANY (event_types())
        AND (v_visible IS NULL OR s.organization_id = ANY (v_visible))
        AND (f.event IS NULL OR s.id = f.event)
        AND (f.organization IS NULL OR s.organization_id = f.organization)
        AND (f.statuses IS NULL OR s.status = ANY (f.statuses))
        AND (f.type IS NULL OR s.event_type = f.type)
        AND (f.reason IS NULL OR s.safe_reason_code = f.reason
            OR f.reason = 'other' AND s.safe_reason_code <> ALL (f.known_reasons))
        AND (f.document IS NULL OR as_uuid(target_of(s)) = CASE s.event_type
            WHEN 'document.purge' THEN f.document WHEN 'knowledge_base.purge' THEN v_kb_of_document END)
        AND (f.knowledge_base IS NULL OR s.knowledge_base_id = f.knowledge_base
            OR s.event_type = 'knowledge_base.purge' AND as_uuid(target_of(s)) = f.knowledge_base
            OR s.id::text IN (
                SELECT a.audit_metadata ->> 'event_id' FROM public.audit_logs a
                WHERE a.action = 'knowledge.delete'
                    AND a.audit_metadata ->> 'knowledge_base_id' = f.knowledge_base::text))
        AND (f.since IS NULL OR s.created_at >= now() - make_interval(secs => f.since))
        AND (v_requested IS NULL OR s.id = ANY (v_requested))
        AND (f.after IS NULL OR (s.created_at, s.id) < (v_after_time, f.after))
    ORDER BY s.created_at DESC, s.id DESC LIMIT p_limit;
END $$;

-- One page of the events that list_event_ids finds. With `p_history`, each comes with its audit rows.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.list_events(p_filter jsonb, p_limit integer, p_history boolean)
RETURNS SETOF json LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    v_page uuid[] := ARRAY(SELECT list_event_ids(p_filter, least(p_limit, 10000)));
BEGIN
    RETURN QUERY
    SELECT json_build_object(
        'id', e.id, 'organization_id', e.organization_id, 'event_type', e.event_type,
        'target_id', as_uuid(target_of(e)), 'status', e.status, 'reason', e.safe_reason_code,
        'attempts', e.attempt_count, 'max_attempts', e.max_attempts, 'created_at', e.created_at,
        'updated_at', e.updated_at, 'next_retry_at', CASE WHEN is_queued(e) THEN due_at(e) END,
        'receipt', as_object(e.safe_metadata),
        'history', CASE WHEN p_history THEN (
            SELECT coalesce(json_agg(json_build_object(
                'action', a.action, 'actor_id', a.actor_id, 'at', a.occurred_at,
                'request_id', a.audit_metadata ->> 'request_id',
                'abandon_unreachable', a.audit_metadata ? 'abandon_unreachable') ORDER BY a.occurred_at), '[]')
            FROM public.audit_logs a
            WHERE a.target_type = 'knowledge_ingestion_outbox' AND a.target_id = e.id::text
                OR a.target_type = split_part(e.event_type, '.', 1) AND a.target_id = as_uuid(target_of(e))::text
                    AND a.audit_metadata ->> 'event_id' = e.id::text) END)
    FROM public.knowledge_ingestion_outbox e
    WHERE e.id = ANY (v_page)
    ORDER BY e.created_at DESC, e.id DESC;
END $$;
