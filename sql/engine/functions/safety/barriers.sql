-- A barrier holds an event back on purpose. Such an event is parked: it is not due before `until`, which is infinity
-- unless time alone lifts the barrier. So it costs an idle poll nothing, and whoever lifts a barrier must unpark.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.barriers(p_events uuid[])
RETURNS TABLE (event uuid, reason text, until timestamptz) LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_policy cleanup_policy := (SELECT p FROM cleanup_policy p);
    v_now timestamptz := clock_timestamp();
    v_all_paused boolean := EXISTS (SELECT FROM cleanup_pauses p WHERE p.organization = '');
BEGIN
    IF v_policy.grace = '0' AND NOT EXISTS (SELECT FROM cleanup_pauses) AND NOT EXISTS (SELECT FROM cleanup_brakes) THEN
        RETURN QUERY SELECT DISTINCT ON (b.event) * FROM host_barriers(p_events) b ORDER BY b.event, array_position(barrier_reasons(), b.reason);
        RETURN;
    END IF;
    RETURN QUERY
    SELECT DISTINCT ON (b.event) b.event, b.reason, b.until FROM (
        SELECT * FROM host_barriers(p_events)
        UNION ALL
        SELECT e.id, r.reason, CASE r.reason WHEN 'grace_period' THEN e.created_at + host_grace(e, v_policy) ELSE 'infinity' END
        FROM @events@ e, LATERAL (SELECT CASE
            WHEN v_all_paused OR EXISTS (SELECT FROM cleanup_pauses p WHERE p.organization = e.organization_id::text) THEN 'paused'
            WHEN NOT host_is_request(e) THEN NULL
            WHEN EXISTS (SELECT FROM cleanup_brakes k WHERE k.organization = e.organization_id::text) THEN 'brake_tripped'
            WHEN host_grace(e, v_policy) > '0' AND e.created_at > v_now - host_grace(e, v_policy) THEN 'grace_period' END
            OFFSET 0) r (reason)
        WHERE e.id = ANY (p_events) AND r.reason IS NOT NULL) b
    ORDER BY b.event, array_position(barrier_reasons(), b.reason), b.until DESC;
END $$;

-- Those of the events that stand at a barrier and are sure to check their objects again, so that others may leave a
-- shared one to them. One that is still leased may already have left it to those others.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.stopped_events(p_events uuid[])
RETURNS SETOF uuid LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT b.event FROM barriers(p_events) b
    WHERE NOT EXISTS (SELECT FROM @events@ e WHERE e.id = b.event AND is_held(e, e.owner_token, e.fencing_token) OFFSET 0);
END $$;

-- Of several barriers, an event shows the one that comes first here.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.barrier_reasons()
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY['paused', 'on_hold', 'awaiting_approval', 'brake_tripped', 'grace_period']
$$;

-- Parking takes it shared and unparking alone, so that no event is parked behind a barrier that has just gone.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.parking_lock()
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$ SELECT 5425817195384459339 $$;

-- For due events that the caller has locked. Returns those that no barrier holds back.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.park(p_events uuid[])
RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    v_barred uuid[];
    v_for_good boolean;
BEGIN
    PERFORM host_refresh(p_events);
    PERFORM trip_brakes(p_events);
    v_barred := ARRAY(SELECT b.event FROM barriers(p_events) b);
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

-- Judges the parked events of one organization or, for NULL, of all again. Those with no barrier left become due. An
-- event that has a retry time may wait for another organization's rows, and is judged too.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.unpark(p_organization @organization_id@)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_events uuid[];
BEGIN
    PERFORM pg_advisory_xact_lock(parking_lock());
    v_events := ARRAY(
        SELECT e.id FROM @events@ e
        WHERE e.status = 'retry_scheduled' AND e.event_type = ANY (event_types()) AND e.safe_reason_code = ANY (barrier_reasons())
            AND (p_organization IS NULL OR e.organization_id = p_organization
                OR isfinite(e.next_retry_at) AND (e.safe_reason_code <> 'grace_period' OR e.safe_metadata ? 'waits')));
    UPDATE @events@ e
    SET status = CASE WHEN b.reason IS NULL THEN 'pending' ELSE e.status END, safe_reason_code = b.reason,
        next_retry_at = coalesce(b.until, clock_timestamp()), updated_at = clock_timestamp()
    FROM unnest(v_events) parked (id) LEFT JOIN barriers(v_events) b ON b.event = parked.id
    WHERE e.id = parked.id AND e.status = 'retry_scheduled'
        AND (e.safe_reason_code, e.next_retry_at) IS DISTINCT FROM (b.reason, b.until);
END $$;
