-- Removes up to `p_size` receipts older than `p_days`, and returns how many.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.retain(p_types text[], p_days integer, p_size integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    -- In hours, because the length of a day depends on the session's time zone.
    v_before timestamptz := clock_timestamp() - make_interval(hours => 24 * p_days);
    v_events uuid[] := ARRAY(
        SELECT expired.id
        FROM unnest(p_types) t (name), unnest(ARRAY['succeeded', 'cancelled']) s (name), LATERAL (
            SELECT e.id FROM @events@ e
            WHERE is_receipt(e) AND e.event_type = t.name AND e.status = s.name AND e.updated_at < v_before
            ORDER BY e.updated_at LIMIT p_size FOR UPDATE SKIP LOCKED) expired
        LIMIT p_size);
BEGIN
    DELETE FROM @events@ e WHERE e.id = ANY (v_events);
    PERFORM host_forget(v_events);
    RETURN cardinality(v_events);
END $$;
