-- Small expressions over an event, which the planner inlines. indexes.toml repeats the first three.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_queued(e @events@)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (e.status IN ('pending', 'retry_scheduled')
        AND e.event_type IN (@event_types@)
    ) IS TRUE
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_in_lane(e @events@)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (e.status IN ('pending', 'retry_scheduled') AND NOT e.safe_metadata ? 'claim_alone'
        AND e.event_type IN (@event_types@)
    ) IS TRUE
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_receipt(e @events@)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (e.status IN ('succeeded', 'cancelled')
        AND e.event_type IN (@event_types@)
    ) IS TRUE
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.event_types()
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY[@event_types@]
$$;

-- The fence: true only for the latest claim of an event, and only while its lease lasts.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_held(
    e @events@, p_owner text, p_fence text)
RETURNS boolean LANGUAGE sql AS $$
    SELECT (e.status = 'leased' AND e.owner_token = p_owner AND e.fencing_token = p_fence
        AND e.lease_expires_at > clock_timestamp()) IS TRUE
$$;

-- Those that the owner holds and may work on.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.held_events(p_owner text, p_fence text, p_events uuid[])
RETURNS @events@[] LANGUAGE plpgsql AS $$
BEGIN
    PERFORM announce_step();
    RETURN ARRAY(
        SELECT e FROM @events@ e
        WHERE e.id = ANY (p_events) AND is_held(e, p_owner, p_fence) AND e.id NOT IN (SELECT b.event FROM barriers(p_events) b));
END $$;

-- Claims take turns between lanes: one for each organization and event type.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.lane(e @events@)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT (e.organization_id::text || e.event_type) COLLATE "C"
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.due_at(e @events@)
RETURNS timestamptz LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(e.next_retry_at, e.created_at)
$$;
