-- The ids of events, newest first. `p_filter` may hold event, organization, statuses, reason, type, since (in seconds),
-- actor and request_id; `known_reasons` says which codes are not "other"; `after` is the last event of the page before.
-- No index has this order, so each call sorts all that match: to get them all, call it once with no limit.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.list_event_ids(p_filter jsonb, p_limit bigint)
RETURNS SETOF uuid LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    f record;
    v_after_time timestamptz;
    v_requested uuid[];
BEGIN
    PERFORM take_in_for_reader();
    SELECT * INTO f FROM jsonb_to_record(p_filter) AS (
        event uuid, organization text, statuses text[], reason text, known_reasons text[], type text,
        since float8, actor text, request_id text, after uuid);
    SELECT e.created_at INTO v_after_time FROM cleanup_events e WHERE e.id = f.after;
    IF f.after IS NOT NULL AND NOT FOUND THEN
        PERFORM refuse('resource.hidden');
    END IF;
    -- A DELETE has no request id, but a redrive can have one.
    IF f.request_id IS NOT NULL THEN
        v_requested := ARRAY(SELECT h.event FROM cleanup_history h WHERE h.details ->> 'request_id' = f.request_id);
    END IF;

    RETURN QUERY
    SELECT e.id FROM cleanup_events e
    WHERE (f.event IS NULL OR e.id = f.event)
        AND (f.organization IS NULL OR e.organization_id = f.organization)
        AND (f.statuses IS NULL OR e.status = ANY (f.statuses))
        AND (f.type IS NULL OR e.event_type = f.type)
        AND (f.reason IS NULL OR e.safe_reason_code = f.reason
            OR f.reason = 'other' AND e.safe_reason_code <> ALL (f.known_reasons))
        AND (f.since IS NULL OR e.created_at >= now() - make_interval(secs => f.since))
        AND (f.actor IS NULL OR e.actor::text = f.actor)
        AND (v_requested IS NULL OR e.id = ANY (v_requested))
        AND (f.after IS NULL OR (e.created_at, e.id) < (v_after_time, f.after))
    ORDER BY e.created_at DESC, e.id DESC LIMIT p_limit;
END $$;

-- What was done to the event itself, and the holds that covered it while it was unfinished.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.history_of(e knowledge_lifecycle.cleanup_events)
RETURNS SETOF knowledge_lifecycle.cleanup_history LANGUAGE sql STABLE AS $$
    SELECT * FROM knowledge_lifecycle.cleanup_history h WHERE h.event = e.id
    UNION ALL
    SELECT (hold.entry).* FROM (
        SELECT h, max(h.id) FILTER (WHERE h.action = 'hold.release' AND h.at < e.created_at)
            OVER (PARTITION BY h.organization, h.details ->> 'name')
        FROM knowledge_lifecycle.cleanup_history h
        WHERE h.action IN ('hold.place', 'hold.release') AND (h.organization IS NULL OR h.organization = e.organization_id)
            AND (h.at <= e.updated_at OR NOT knowledge_lifecycle.is_receipt(e))
    ) hold (entry, earlier_release)
    WHERE (hold.entry).id > coalesce(hold.earlier_release, 0)
$$;

-- One page of the events that list_event_ids finds.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.list_events(p_filter jsonb, p_limit integer, p_history boolean)
RETURNS SETOF json LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    v_page uuid[] := ARRAY(SELECT list_event_ids(p_filter, least(p_limit, 10000)));
BEGIN
    RETURN QUERY
    SELECT json_build_object(
        'id', e.id, 'organization_id', nullif(e.organization_id, ''), 'event_type', e.event_type,
        'table', e.source, 'rows', e.rows, 'cause', e.cause, 'actor', e.actor,
        'status', e.status, 'reason', e.safe_reason_code,
        'attempts', e.attempt_count, 'max_attempts', e.max_attempts, 'created_at', e.created_at,
        'updated_at', e.updated_at, 'next_retry_at', CASE WHEN is_queued(e) AND isfinite(due_at(e)) THEN due_at(e) END,
        'receipt', as_object(e.safe_metadata),
        'history', CASE WHEN p_history THEN (
            SELECT coalesce(json_agg(json_build_object(
                'action', h.action, 'actor', h.login, 'at', h.at, 'name', h.details ->> 'name',
                'request_id', h.details ->> 'request_id',
                'abandon_unreachable', h.details ? 'abandon_unreachable') ORDER BY h.id), '[]')
            FROM history_of(e) h) END)
    FROM cleanup_events e
    WHERE e.id = ANY (v_page)
    ORDER BY e.created_at DESC, e.id DESC;
END $$;
