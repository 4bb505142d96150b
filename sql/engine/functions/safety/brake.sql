-- The brake is judged when events come due, and not when they are written, so that deletes share no counter.

-- Trips the brake of each of these events' organizations in which more than the limit was deleted within some hour
-- around them.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.trip_brakes(p_events uuid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_limit bigint := (SELECT p.brake FROM cleanup_policy p);
BEGIN
    IF v_limit IS NULL THEN
        RETURN;
    END IF;
    WITH tripped AS (
        INSERT INTO cleanup_brakes (organization)
        SELECT due.organization_id::text FROM (
            SELECT e.organization_id, min(e.created_at), max(e.created_at) FROM @events@ e
            WHERE e.id = ANY (p_events) AND host_is_request(e) GROUP BY e.organization_id
        ) due (organization_id, first, last)
        WHERE CASE WHEN NOT EXISTS (SELECT FROM cleanup_brakes b WHERE b.organization = due.organization_id::text OFFSET 0)
            THEN EXISTS (
                SELECT FROM (
                    SELECT sum(r.size) OVER (ORDER BY r.at RANGE interval '1 hour' PRECEDING)
                    FROM host_requests(due.organization_id, due.first - interval '1 hour', due.last + interval '1 hour') r
                ) hour (size) WHERE hour.size > v_limit) END
        ORDER BY 1 ON CONFLICT DO NOTHING RETURNING organization)
    INSERT INTO cleanup_history (action, organization, details)
    SELECT 'brake.trip', t.organization, jsonb_build_object('brake', v_limit) FROM tripped t;
END $$;

-- Releases what the brake or the host holds back for approval. What is approved counts no more.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.approve(
    p_organization @organization_id@, OUT brakes integer, OUT events bigint, OUT size bigint)
LANGUAGE plpgsql AS $$
DECLARE
    v_tripped @organization_id@[];
BEGIN
    -- No daemon may have seen them yet, and the brake would then trip right after this.
    WHILE (host_take_in()).more LOOP
    END LOOP;
    PERFORM trip_brakes(ARRAY(
        SELECT e.id FROM @events@ e WHERE is_queued(e) AND (p_organization IS NULL OR e.organization_id = p_organization)));
    WITH released AS (
        DELETE FROM cleanup_brakes b WHERE p_organization IS NULL OR b.organization = p_organization::text RETURNING b.organization)
    SELECT coalesce(array_agg(r.organization::@organization_id@), '{}') INTO v_tripped FROM released r;
    SELECT cardinality(v_tripped), a.events, a.size INTO brakes, events, size FROM host_approve(v_tripped, p_organization) a;
END $$;
