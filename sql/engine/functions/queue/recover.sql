-- A crash is held against an event only if it ran alone, since any event in a process can kill it. One that meets a
-- second crash, or a first on its last attempt, is a suspect and runs alone from then on.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.requeue_expired(p_events uuid[])
RETURNS TABLE (event_type text, status text) LANGUAGE sql AS $$
    UPDATE @events@ e
    SET owner_token = NULL, fencing_token = NULL, lease_expires_at = NULL, safe_reason_code = 'lease_expired',
        updated_at = clock_timestamp(),
        (status, attempt_count, retryable, dead_lettered_at, next_retry_at, safe_metadata) = (
            SELECT CASE WHEN dead THEN 'dead_lettered' ELSE 'retry_scheduled' END, attempts, NOT dead,
                CASE WHEN dead THEN clock_timestamp() END, CASE WHEN NOT dead THEN least(due_at(e), clock_timestamp()) END,
                as_object(e.safe_metadata) || jsonb_strip_nulls(jsonb_build_object(
                    'lease_expiries', crashes,
                    'claim_alone', nullif(alone OR crashes > 1 OR e.attempt_count >= e.max_attempts, false)))
            FROM (SELECT as_count(e.safe_metadata -> 'lease_expiries') + 1, e.safe_metadata ? 'claim_alone') c (crashes, alone),
                LATERAL (SELECT CASE WHEN alone THEN greatest(e.attempt_count, least(crashes, e.max_attempts))
                    ELSE greatest(e.attempt_count - 1, 0) END) a (attempts),
                LATERAL (SELECT alone AND attempts >= e.max_attempts) d (dead))
    WHERE e.id = ANY (p_events)
    RETURNING e.event_type::text, e.status::text
$$;

-- Returns expired leases to the queue, due at once, or dead-letters those with no attempt left. Gives each event's
-- type and new status, or else the SQLSTATE with which the host refused its update.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.recover(p_types text[], p_size integer)
RETURNS TABLE (event_type text, status text, refusal text) LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_events uuid[] := ARRAY(
        SELECT e.id FROM @events@ e
        WHERE e.status = 'leased' AND e.event_type = ANY (p_types) AND e.event_type = ANY (event_types())
            AND (e.lease_expires_at <= v_now OR e.lease_expires_at IS NULL)
        LIMIT p_size FOR UPDATE SKIP LOCKED);
    v_event uuid;
BEGIN
    IF v_events <> '{}' THEN
        RETURN QUERY SELECT r.*, NULL FROM requeue_expired(v_events) r;
    END IF;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR plpgsql_error THEN
    FOREACH v_event IN ARRAY v_events LOOP
        BEGIN
            RETURN QUERY SELECT r.*, NULL FROM requeue_expired(ARRAY[v_event]) r;
        EXCEPTION WHEN data_exception OR integrity_constraint_violation OR plpgsql_error THEN
            RETURN QUERY SELECT NULL, NULL, SQLSTATE;
        END;
    END LOOP;
END $$;
