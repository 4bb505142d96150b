CREATE OR REPLACE FUNCTION knowledge_lifecycle.backoff(p_step bigint, p_base float8, p_max float8)
RETURNS interval LANGUAGE sql AS $$
    SELECT make_interval(secs => least(p_base * 2 ^ least(greatest(p_step, 0), 30), p_max) * (1 + random()) / 2)
$$;

-- Ends the round of events that did not succeed. `p_verdicts` maps each event to {action, reason, progress, seconds}:
--   continue     more to do: to the back of its lane; the attempt is refunded
--   wait         something else is in the way: backoff, or `seconds` if that is known; the attempt is refunded
--   retry        it failed: backoff, or a dead letter after the last attempt
--   dead_letter, cancel
-- Returns each event's new status, or NULL for one that is locked. Events no longer held are left out.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.settle(
    p_owner text, p_fence text, p_verdicts jsonb, p_base float8, p_max float8)
RETURNS TABLE (event uuid, event_type text, status text) LANGUAGE plpgsql AS $$
DECLARE
    -- A store that is back wakes its events. Nothing is sure to do that for these, so their backoff stays short.
    c_unwatched CONSTANT text[] := '{row_busy,row_slow,database_fault,awaiting_scan,awaiting_survey}';
    c_unwatched_max CONSTANT float8 := 30;
    v_now timestamptz := clock_timestamp();
    v_events uuid[] := ARRAY(SELECT jsonb_object_keys(p_verdicts)::uuid);
    v_locked uuid[] := ARRAY(
        SELECT e.id FROM @events@ e
        WHERE e.id = ANY (v_events) AND is_held(e, p_owner, p_fence) FOR UPDATE SKIP LOCKED);
BEGIN
    RETURN QUERY
    WITH settled AS (
        UPDATE @events@ e
        SET owner_token = NULL, fencing_token = NULL, lease_expires_at = NULL, updated_at = v_now,
            (status, safe_reason_code, attempt_count, retryable, dead_lettered_at, next_retry_at, safe_metadata) = (
                SELECT s.status, v.reason,
                    greatest(e.attempt_count - (v.action IN ('continue', 'wait'))::integer, 0),
                    s.status IN ('pending', 'retry_scheduled'),
                    CASE WHEN s.status = 'dead_lettered' THEN v_now END,
                    CASE WHEN s.status = 'pending' THEN v_now
                        WHEN s.status <> 'retry_scheduled' THEN NULL
                        WHEN v.action = 'retry' THEN v_now + backoff(e.attempt_count - 1, p_base, p_max)
                        WHEN v.seconds IS NOT NULL THEN v_now + make_interval(secs => v.seconds)
                        -- The next claim parks it, if the barrier is its own.
                        WHEN v.reason = ANY (barrier_reasons()) THEN v_now + backoff(w.waits, least(p_base, 1), c_unwatched_max)
                        WHEN v.reason = ANY (c_unwatched) THEN v_now + backoff(w.waits, p_base, least(p_max, c_unwatched_max))
                        ELSE v_now + backoff(w.waits, p_base, p_max)
                    END,
                    (without_setbacks(e.safe_metadata) - 'progress') || jsonb_strip_nulls(jsonb_build_object(
                        'progress', v.progress,
                        -- A large KB waits only at the end of a pass, so the rounds between keep the count.
                        'waits', CASE v.action WHEN 'wait' THEN w.waits + 1 WHEN 'continue' THEN nullif(w.waits, 0) END))
                FROM jsonb_to_record(p_verdicts -> e.id::text) v (action text, reason text, progress jsonb, seconds float8),
                    LATERAL (SELECT as_count(e.safe_metadata -> 'waits')) w (waits),
                    LATERAL (SELECT CASE
                        WHEN v.action = 'continue' THEN 'pending'
                        WHEN v.action = 'wait' OR v.action = 'retry' AND e.attempt_count < e.max_attempts
                            THEN 'retry_scheduled'
                        WHEN v.action = 'cancel' THEN 'cancelled'
                        ELSE 'dead_lettered'
                    END) s (status))
        WHERE e.id = ANY (v_locked)
        RETURNING e.id, e.event_type, e.status)
    SELECT s.id, s.event_type::text, s.status::text FROM settled s
    UNION ALL
    SELECT e.id, e.event_type::text, NULL FROM @events@ e
    WHERE e.id = ANY (ARRAY(SELECT unnest(v_events) EXCEPT SELECT unnest(v_locked))) AND is_held(e, p_owner, p_fence);
END $$;
