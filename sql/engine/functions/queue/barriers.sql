-- A barrier holds an event back on purpose. Such an event is parked: it is not due before `until`, which is infinity
-- unless time alone lifts the barrier. So it costs an idle poll nothing, and whoever lifts a barrier must unpark.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.barriers(p_events uuid[])
RETURNS TABLE (event uuid, reason text, until timestamptz) LANGUAGE sql STABLE AS $$
    SELECT * FROM knowledge_lifecycle.host_barriers(p_events)
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.barrier_reasons()
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$ SELECT ARRAY['on_hold', 'awaiting_approval'] $$;

-- Parking takes it shared and unparking alone, so that no event is parked behind a barrier that has just gone.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.parking_lock()
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$ SELECT 5425817195384459339 $$;

-- For due events that the caller has locked. Returns those that no barrier holds back.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.park(p_events uuid[])
RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    v_barred uuid[] := ARRAY(SELECT b.event FROM barriers(p_events) b);
    v_for_good boolean;
BEGIN
    IF v_barred = '{}' THEN
        RETURN p_events;
    END IF;
    -- While another transaction unparks, they only step aside for a moment.
    v_for_good := pg_try_advisory_xact_lock_shared(parking_lock());
    UPDATE @events@ e
    SET status = 'retry_scheduled', safe_reason_code = b.reason, updated_at = clock_timestamp(),
        next_retry_at = CASE WHEN v_for_good THEN b.until ELSE clock_timestamp() + interval '1 s' END
    FROM barriers(v_barred) b WHERE e.id = b.event AND e.id = ANY (v_barred);
    RETURN ARRAY(SELECT unnest(p_events) EXCEPT SELECT unnest(v_barred));
END $$;

-- Makes the events due that have waited at a barrier, in one organization or, for NULL, in all. The next claim parks
-- again those that still have one. An event can also wait for another organization's rows, and then has a retry time.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.unpark(p_organization @organization_id@)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(parking_lock());
    UPDATE @events@ e SET status = 'pending', safe_reason_code = NULL, next_retry_at = clock_timestamp(), updated_at = clock_timestamp()
    WHERE e.status = 'retry_scheduled' AND e.event_type = ANY (event_types()) AND e.safe_reason_code = ANY (barrier_reasons())
        AND (p_organization IS NULL OR e.organization_id = p_organization OR isfinite(e.next_retry_at));
END $$;

-- How many events of an organization or, for NULL, of all are being worked on behind a barrier. None gets a new lease
-- or a longer one, so this falls to zero within one lease, and then nothing more of theirs is removed.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.in_flight(p_organization @organization_id@)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(*) FROM barriers(ARRAY(
        SELECT e.id FROM @events@ e
        WHERE e.status = 'leased' AND e.event_type = ANY (event_types()) AND e.lease_expires_at > clock_timestamp()
            AND (p_organization IS NULL OR e.organization_id = p_organization))));
END $$;
