-- Counts of our events and the state of the safety net, in the given organizations or, for NULL, in all, and the
-- seconds that counting took. A due event that the next claim would park is counted as parked.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.snapshot(
    p_organizations @organization_id@[], OUT groups json, OUT net json, OUT seconds float8)
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_grace interval := (SELECT p.grace FROM cleanup_policy p);
    v_due uuid[] := ARRAY(
        SELECT e.id FROM unnest(event_types()) t (name), LATERAL (
            SELECT e.id FROM @events@ e
            WHERE is_queued(e) AND e.event_type = t.name AND (e.safe_metadata ? 'claim_alone') = false AND due_at(e) <= v_now
                AND (p_organizations IS NULL OR e.organization_id = ANY (p_organizations))
            ORDER BY due_at(e) LIMIT 20000) e);
    v_barred jsonb := (SELECT jsonb_object_agg(b.event, jsonb_build_array(b.reason, b.until)) FROM barriers(v_due) b);
BEGIN
    SELECT coalesce(json_agg(g), '[]') INTO groups FROM (
        SELECT e.event_type, s.status, s.reason, count(*) AS events,
            sum(host_rows(e)) FILTER (WHERE s.status = 'pending') AS pending_rows,
            extract(epoch FROM v_now - min(s.due) FILTER (WHERE is_queued(e) AND s.due <= v_now AND isfinite(s.due)))
                AS due_seconds,
            NULL AS last_success,
            extract(epoch FROM min(s.due) FILTER (WHERE s.status = 'retry_scheduled' AND isfinite(s.due))) AS first_due,
            -- An event with derived data is due twice.
            extract(epoch FROM max(greatest(s.due, CASE s.reason WHEN 'grace_period' THEN host_last_due(e, v_grace) END))
                FILTER (WHERE s.status = 'retry_scheduled' AND isfinite(s.due))) AS last_due
        FROM @events@ e, LATERAL (
            SELECT CASE WHEN v_barred ? e.id::text THEN 'retry_scheduled' ELSE e.status END,
                coalesce(v_barred -> e.id::text ->> 0, e.safe_reason_code),
                coalesce((v_barred -> e.id::text ->> 1)::timestamptz, due_at(e))) s (status, reason, due)
        WHERE e.status IN ('pending', 'leased', 'retry_scheduled', 'dead_lettered')
            AND e.event_type = ANY (event_types())
            AND (p_organizations IS NULL OR e.organization_id = ANY (p_organizations))
        GROUP BY 1, 2, 3
        UNION ALL
        SELECT e.event_type, e.status, NULL, count(*), NULL, NULL,
            CASE WHEN e.status = 'succeeded' THEN extract(epoch FROM least(greatest(max(e.updated_at), 'epoch'), v_now)) END,
            NULL, NULL
        FROM @events@ e
        WHERE is_receipt(e) AND (p_organizations IS NULL OR e.organization_id = ANY (p_organizations))
        GROUP BY 1, 2
        UNION ALL
        SELECT (event_types())[1], 'pending', NULL, u.events, u.rows, extract(epoch FROM v_now - u.since), NULL, NULL, NULL
        FROM host_untaken() u WHERE u.since IS NOT NULL) g;
    net := safety_net(p_organizations);
    seconds := extract(epoch FROM clock_timestamp() - v_now);
END $$;
