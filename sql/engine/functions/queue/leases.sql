-- Extends the leases still held. One that is locked or behind a barrier is neither `renewed` nor `lost`.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.renew(
    p_owner text, p_fence text, p_events uuid[], p_lease_seconds float8, OUT renewed uuid[], OUT lost uuid[])
LANGUAGE plpgsql AS $$
DECLARE
    v_events uuid[];
BEGIN
    PERFORM announce_step();
    v_events := ARRAY(
        SELECT e.id FROM @events@ e
        WHERE e.id = ANY (p_events) AND is_held(e, p_owner, p_fence) AND e.id NOT IN (SELECT b.event FROM barriers(p_events) b)
        FOR UPDATE SKIP LOCKED);
    UPDATE @events@ e
    SET lease_expires_at = clock_timestamp() + make_interval(secs => p_lease_seconds)
    WHERE e.id = ANY (v_events);
    renewed := v_events;
    lost := ARRAY(
        SELECT unnest(p_events) EXCEPT
        SELECT e.id FROM @events@ e
        WHERE e.id = ANY (p_events) AND is_held(e, p_owner, p_fence));
END $$;

-- Puts all that an owner holds back in its place in the queue, with the attempt refunded. `locked` says that some
-- are left, because another transaction has them.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.release(p_owner text, OUT released integer, OUT locked boolean)
LANGUAGE plpgsql AS $$
DECLARE
    v_events uuid[] := ARRAY(
        SELECT e.id FROM @events@ e
        WHERE e.status = 'leased' AND is_held(e, p_owner, e.fencing_token) FOR UPDATE SKIP LOCKED);
BEGIN
    UPDATE @events@ e
    SET status = 'pending', owner_token = NULL, fencing_token = NULL, lease_expires_at = NULL,
        attempt_count = greatest(e.attempt_count - 1, 0), updated_at = clock_timestamp()
    WHERE e.id = ANY (v_events);
    released := cardinality(v_events);
    locked := EXISTS (
        SELECT FROM @events@ e
        WHERE e.status = 'leased' AND is_held(e, p_owner, e.fencing_token));
END $$;
