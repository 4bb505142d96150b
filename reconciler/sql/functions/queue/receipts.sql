-- `p_changes` maps events to [state of the target, counts to add]. Returns [event, seconds since the request]
-- for those that have now succeeded. The others made progress, which gives them fresh attempts.
--
-- This is where a completion is fenced: if an event is no longer held, the whole transaction fails. Locking
-- the events last lets renewals, and other pages of the same KB, go on while rows are being deleted.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.record_receipts(p_owner text, p_fence text, p_changes jsonb)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_gone uuid[];
    v_going uuid[];
    v_succeeded json;
    v_held integer;
BEGIN
    SELECT array_agg(c.key::uuid) FILTER (WHERE c.value ->> 0 IN ('gone', 'target_missing')),
        array_agg(c.key::uuid) FILTER (WHERE (c.value ->> 0 IN ('gone', 'target_missing')) IS NOT TRUE)
    INTO v_gone, v_going FROM jsonb_each(p_changes) c;

    WITH succeeded AS (
        UPDATE public.knowledge_ingestion_outbox e
        SET status = 'succeeded', owner_token = NULL, fencing_token = NULL, lease_expires_at = NULL,
            next_retry_at = NULL, updated_at = v_now,
            (safe_reason_code, safe_metadata) = (
                SELECT CASE WHEN c.missing THEN 'target_missing' END,
                    add_counts(without_setbacks(e.safe_metadata) - 'progress', c.change -> 1)
                        || CASE WHEN c.missing THEN '{"target_missing": true}'::jsonb ELSE '{}' END
                FROM (SELECT p_changes -> e.id::text, p_changes -> e.id::text ->> 0 = 'target_missing' OFFSET 0)
                    c (change, missing))
        WHERE e.id = ANY (v_gone) AND is_held(e, p_owner, p_fence)
        RETURNING e.id, e.created_at
    ), progressed AS (
        UPDATE public.knowledge_ingestion_outbox e
        SET attempt_count = 1, updated_at = v_now,
            safe_metadata = add_counts(without_setbacks(e.safe_metadata), p_changes -> e.id::text -> 1)
        WHERE e.id = ANY (v_going) AND is_held(e, p_owner, p_fence)
        RETURNING e.id)
    SELECT coalesce(json_agg(json_build_array(
            s.id, date_part('epoch', v_now - least(greatest(s.created_at, 'epoch'), v_now)))), '[]'),
        count(*) + (SELECT count(*) FROM progressed)
    INTO v_succeeded, v_held FROM succeeded s;

    IF v_held <> cardinality(v_gone || v_going) THEN
        RAISE serialization_failure USING MESSAGE = 'a lease was lost';
    END IF;
    RETURN v_succeeded;
END $$;
