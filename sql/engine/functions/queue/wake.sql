-- Makes events due that wait for one of these reasons, now that a store is back. Returns how many.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.wake(p_reasons text[], p_size integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_events uuid[] := ARRAY(
        SELECT e.id FROM @events@ e
        WHERE e.status = 'retry_scheduled' AND e.next_retry_at > v_now
            AND e.event_type = ANY (event_types()) AND e.safe_reason_code = ANY (p_reasons)
        LIMIT p_size FOR UPDATE SKIP LOCKED);
BEGIN
    UPDATE @events@ e SET next_retry_at = v_now, updated_at = v_now
    WHERE e.id = ANY (v_events);
    RETURN cardinality(v_events);
END $$;
