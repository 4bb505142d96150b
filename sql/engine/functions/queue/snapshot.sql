-- Counts of our events, in the given organizations or, for NULL, in all, and the seconds that counting took.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.snapshot(p_organizations @organization_id@[], OUT groups json, OUT seconds float8)
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    SELECT coalesce(json_agg(g), '[]') INTO groups FROM (
        SELECT e.event_type, e.status, e.safe_reason_code AS reason, count(*) AS events,
            extract(epoch FROM v_now - min(due_at(e))
                FILTER (WHERE is_queued(e) AND due_at(e) <= v_now AND isfinite(due_at(e)))) AS due_seconds,
            NULL AS last_success
        FROM @events@ e
        WHERE e.status IN ('pending', 'leased', 'retry_scheduled', 'dead_lettered')
            AND e.event_type = ANY (event_types())
            AND (p_organizations IS NULL OR e.organization_id = ANY (p_organizations))
        GROUP BY 1, 2, 3
        UNION ALL
        SELECT e.event_type, e.status, NULL, count(*), NULL,
            CASE WHEN e.status = 'succeeded' THEN extract(epoch FROM least(greatest(max(e.updated_at), 'epoch'), v_now)) END
        FROM @events@ e
        WHERE is_receipt(e) AND (p_organizations IS NULL OR e.organization_id = ANY (p_organizations))
        GROUP BY 1, 2) g;
    seconds := extract(epoch FROM clock_timestamp() - v_now);
END $$;
