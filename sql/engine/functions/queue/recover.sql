-- Returns [type, new status] for each event, or [null, SQLSTATE] for one whose update the host refuses.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.requeue_expired(p_events uuid[])
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_result jsonb;
BEGIN
    WITH recovered AS (
        UPDATE @events@ e
        SET status = CASE WHEN e.attempt_count >= e.max_attempts THEN 'dead_lettered' ELSE 'retry_scheduled' END,
            dead_lettered_at = CASE WHEN e.attempt_count >= e.max_attempts THEN v_now END,
            next_retry_at = CASE WHEN e.attempt_count < e.max_attempts THEN least(due_at(e), v_now) END,
            retryable = e.attempt_count < e.max_attempts,
            owner_token = NULL, fencing_token = NULL, lease_expires_at = NULL,
            safe_reason_code = 'lease_expired', updated_at = v_now,
            safe_metadata = as_object(e.safe_metadata)
                || jsonb_build_object('lease_expiries', as_count(e.safe_metadata -> 'lease_expiries') + 1)
                || CASE WHEN as_count(e.safe_metadata -> 'lease_expiries') > 0
                        OR e.attempt_count >= e.max_attempts - 1
                    THEN '{"claim_alone": true}'::jsonb ELSE '{}' END
        WHERE e.id = ANY (p_events)
        RETURNING e.event_type, e.status)
    SELECT coalesce(jsonb_agg(jsonb_build_array(r.event_type, r.status)), '[]') INTO v_result FROM recovered r;
    RETURN v_result;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR plpgsql_error THEN
    IF cardinality(p_events) > 1 THEN
        RETURN requeue_expired(p_events[:cardinality(p_events) / 2])
            || requeue_expired(p_events[cardinality(p_events) / 2 + 1:]);
    END IF;
    RETURN jsonb_build_array(jsonb_build_array(NULL, SQLSTATE));
END $$;

-- Returns expired leases to the queue, due at once, or dead-letters those with no attempt left.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.recover(p_types text[], p_limit integer)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_events uuid[] := ARRAY(
        SELECT e.id FROM @events@ e
        WHERE e.status = 'leased' AND e.event_type = ANY (p_types) AND e.event_type = ANY (event_types())
            AND (e.lease_expires_at <= v_now OR e.lease_expires_at IS NULL)
        LIMIT p_limit FOR UPDATE SKIP LOCKED);
BEGIN
    RETURN CASE WHEN v_events = '{}' THEN '[]' ELSE requeue_expired(v_events) END;
END $$;
