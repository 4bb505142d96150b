-- Adds to receipts; `p_counts` maps events to what is added. The events `p_progressed` get fresh attempts.
--
-- This is where a completion is fenced: if an event is no longer held, the whole transaction fails. Locking
-- the events last lets renewals, and other pages of the same event, go on while rows are being deleted.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.record_receipts(
    p_owner text, p_fence text, p_succeeded uuid[], p_progressed uuid[], p_counts jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_held integer;
BEGIN
    WITH succeeded AS (
        UPDATE @events@ e
        SET status = 'succeeded', owner_token = NULL, fencing_token = NULL, lease_expires_at = NULL,
            next_retry_at = NULL, updated_at = v_now,
            safe_reason_code = CASE WHEN p_counts -> e.id::text ? 'target_missing' THEN 'target_missing' END,
            safe_metadata = CASE WHEN e.safe_metadata = '{}' THEN p_counts -> e.id::text
                ELSE add_counts(without_setbacks(e.safe_metadata) - 'progress', p_counts -> e.id::text) END
        WHERE e.id = ANY (p_succeeded) AND is_held(e, p_owner, p_fence)
        RETURNING e.id
    ), progressed AS (
        UPDATE @events@ e
        SET attempt_count = 1, updated_at = v_now,
            safe_metadata = add_counts(without_setbacks(e.safe_metadata), p_counts -> e.id::text)
        WHERE e.id = ANY (p_progressed) AND is_held(e, p_owner, p_fence)
        RETURNING e.id)
    SELECT (SELECT count(*) FROM succeeded) + (SELECT count(*) FROM progressed) INTO v_held;

    IF v_held <> cardinality(p_succeeded || p_progressed) THEN
        RAISE serialization_failure USING MESSAGE = 'a lease was lost';
    END IF;
END $$;
