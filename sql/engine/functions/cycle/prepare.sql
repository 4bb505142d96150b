-- One item of a page.
--   obstacle  the reason not to touch the item or, if it has no id, the event
--   store     NULL if the locator is read as Nodease reads it, or else the store of a relative one, which may be ''
--   stamp     must come back unchanged for the item's rows to go
--   kind      'object' if the item has one to remove, 'prefix' for all whose names start with the locator, 'records' if it has
--             some in the store of vectors `store`, or else 'rows'
--   rule      what rendered the locator, if a template did: its object is then looked up before its delete
CREATE OR REPLACE FUNCTION knowledge_lifecycle.page_item(
    p_id text, p_obstacle text, p_locator text, p_store text, p_stamp text, p_kind text, p_rule text)
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    -- No store has a name this long, and the daemon refuses what is longer than 8,192 characters.
    SELECT ARRAY[p_id, p_obstacle, left(p_locator, 8193), p_store, p_stamp, p_kind, p_rule]
$$;

-- Re-checks each event that the owner still holds, and gives its next page. The events share `p_size` items between
-- them. A page starts at its event's entry in `p_cursors`, or else at the event's own. Locks nothing.
--   age          the seconds since the request
--   last_reason  why the event's last round did not finish it
--   next_cursor  where the following page starts, or NULL on the last page; an item's id is a cursor too
--   min_age      the seconds that must have passed since an object was written
--   items        each a page_item(); an event that has none gets one without an id
CREATE OR REPLACE FUNCTION knowledge_lifecycle.prepare(
    p_owner text, p_fence text, p_events uuid[], p_size integer, p_cursors jsonb)
RETURNS TABLE (
    event uuid, event_type text, age float8, abandon boolean, failure text, last_reason text, next_cursor text, min_age float8, items text[])
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_events @events@[] := held_events(p_owner, p_fence, p_events);
    v_reasons jsonb := (
        SELECT jsonb_object_agg(e.id, e.safe_reason_code) FROM unnest(v_events) e WHERE e.safe_reason_code IS NOT NULL);
BEGIN
    RETURN QUERY
    SELECT p.event, p.event_type, date_part('epoch', v_now - least(greatest(p.created_at, 'epoch'), v_now)),
        p.metadata @> '{"abandon_unreachable": true}', p.metadata #>> '{progress,failure}',
        v_reasons ->> p.event::text, p.next_cursor, p.min_age, p.items
    FROM host_pages(v_events, p_size, p_cursors) p;
    IF cardinality(v_events) < cardinality(p_events) THEN
        RETURN QUERY
        SELECT e.id, e.event_type::text, 0::float8, false, NULL, NULL, NULL, 0::float8,
            ARRAY[page_item(NULL, b.reason, NULL, NULL, NULL, 'rows', NULL)]
        FROM barriers(ARRAY(SELECT unnest(p_events) EXCEPT SELECT h.id FROM unnest(v_events) h)) b
        JOIN @events@ e ON e.id = b.event WHERE is_held(e, p_owner, p_fence);
    END IF;
    PERFORM require_no_fault();
END $$;
