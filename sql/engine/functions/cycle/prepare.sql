-- Re-checks each event that the owner still holds, and gives its next page: one row for each item, or one row with
-- no item. The events share `p_size` items between them. A page starts at `p_cursor`, or else at the event's own.
-- Locks nothing. `age` is the seconds since the request; host_pages() explains the other columns.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.prepare(
    p_owner text, p_fence text, p_events uuid[], p_size integer, p_cursor text)
RETURNS TABLE (
    event uuid, event_type text, age float8, abandon boolean, failure text,
    next_cursor text, item text, obstacle text, locator text, stamp text)
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    RETURN QUERY
    SELECT p.event, p.event_type, date_part('epoch', v_now - least(greatest(p.created_at, 'epoch'), v_now)),
        p.metadata @> '{"abandon_unreachable": true}', p.metadata #>> '{progress,failure}', p.next_cursor,
        p.item, p.obstacle,
        -- No store has a name this long, and the daemon refuses what is longer than 8,192 characters.
        left(p.locator, 8193), p.stamp
    FROM host_pages(held_events(p_owner, p_fence, p_events), p_size, p_cursor) p;
    PERFORM require_no_fault();
END $$;
