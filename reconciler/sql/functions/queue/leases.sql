-- Extends the leases still held. One that is locked is neither `renewed` nor `lost`: it is left for next time.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.renew(
    p_owner text, p_fence text, p_events uuid[], p_lease_seconds float8)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_events uuid[] := ARRAY(
        SELECT e.id FROM public.knowledge_ingestion_outbox e
        WHERE e.id = ANY (p_events) AND is_held(e, p_owner, p_fence) FOR UPDATE SKIP LOCKED);
BEGIN
    UPDATE public.knowledge_ingestion_outbox e
    SET lease_expires_at = clock_timestamp() + make_interval(secs => p_lease_seconds)
    WHERE e.id = ANY (v_events);
    RETURN json_build_object('renewed', v_events, 'lost', ARRAY(
        SELECT unnest(p_events) EXCEPT
        SELECT e.id FROM public.knowledge_ingestion_outbox e
        WHERE e.id = ANY (p_events) AND is_held(e, p_owner, p_fence)));
END $$;

-- Puts all that an owner holds back in its place in the queue, with the attempt refunded.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.release(p_owner text)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_events uuid[] := ARRAY(
        SELECT e.id FROM public.knowledge_ingestion_outbox e
        WHERE e.status = 'leased' AND is_held(e, p_owner, e.fencing_token) FOR UPDATE SKIP LOCKED);
BEGIN
    UPDATE public.knowledge_ingestion_outbox e
    SET status = 'pending', owner_token = NULL, fencing_token = NULL, lease_expires_at = NULL,
        attempt_count = greatest(e.attempt_count - 1, 0), updated_at = clock_timestamp()
    WHERE e.id = ANY (v_events);
    RETURN json_build_object('released', cardinality(v_events), 'locked', EXISTS (
        SELECT FROM public.knowledge_ingestion_outbox e
        WHERE e.status = 'leased' AND is_held(e, p_owner, e.fencing_token)));
END $$;

-- Returns expired leases to the queue, due at once, or dead-letters those with no attempt left.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.recover(p_types text[], p_limit integer)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_events uuid[] := ARRAY(
        SELECT e.id FROM public.knowledge_ingestion_outbox e
        WHERE e.status = 'leased' AND e.event_type = ANY (p_types) AND e.event_type = ANY (event_types())
            AND (e.lease_expires_at <= v_now OR e.lease_expires_at IS NULL)
        LIMIT p_limit FOR UPDATE SKIP LOCKED);
    v_result json;
BEGIN
    WITH recovered AS (
        UPDATE public.knowledge_ingestion_outbox e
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
        WHERE e.id = ANY (v_events)
        RETURNING e.event_type, e.status)
    SELECT coalesce(json_agg(json_build_array(r.event_type, r.status)), '[]') INTO v_result FROM recovered r;
    RETURN v_result;
END $$;
