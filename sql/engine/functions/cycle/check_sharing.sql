-- The last check before objects are deleted.
--   held      whether the owner holds all of `p_events` and may work on them; if not, it learns nothing else
--   changed   those of `p_items` whose objects are no longer to be deleted
--   locators  of the live rows whose locator_key() starts with one of `p_prefixes`, which are 16 to 32 hex digits
--   stores    for each locator, how it is read, as prepare() gives that
--   cut       the prefixes whose answer is incomplete, because they have over `p_rows` rows or `p_bytes` bytes
--   prefixes  the locators that keep every object whose name starts with them, each with its store; `locators` lacks these
--   endings   the characters in which such a locator can end
--   keys      if there are endings, the locator keys of all that the answer has
-- A locator of more than `p_longest` bytes is ignored, unless that is NULL.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.check_sharing(
    p_owner text, p_fence text, p_events uuid[], p_items text[], p_prefixes text[],
    p_rows integer, p_bytes bigint, p_longest integer,
    OUT held boolean, OUT changed text[], OUT locators text[], OUT stores text[], OUT cut text[],
    OUT prefixes jsonb, OUT endings text, OUT keys text[])
LANGUAGE plpgsql AS $$
BEGIN
    -- A table that is rewritten looks empty to every older snapshot, so the lock comes before the snapshot.
    PERFORM host_lock_locators();
    SELECT * INTO held, changed, locators, stores, cut, prefixes, endings, keys
    FROM read_sharing(p_owner, p_fence, p_events, p_items, p_prefixes, p_rows, p_bytes, p_longest);
END $$;

-- It is STABLE, so all of it reads one snapshot.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.read_sharing(
    p_owner text, p_fence text, p_events uuid[], p_items text[], p_prefixes text[],
    p_rows integer, p_bytes bigint, p_longest integer,
    OUT held boolean, OUT changed text[], OUT locators text[], OUT stores text[], OUT cut text[],
    OUT prefixes jsonb, OUT endings text, OUT keys text[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_lows uuid[];
    v_highs uuid[];
BEGIN
    SELECT count(*) = cardinality(p_events) AND count(*) > 0 AND NOT EXISTS (SELECT FROM barriers(p_events)),
        p_items, '{}', '{}', '{}', '[]', '', '{}'
    INTO held, changed, locators, stores, cut, prefixes, endings, keys
    FROM @events@ e WHERE e.id = ANY (p_events) AND is_held(e, p_owner, p_fence);
    IF NOT held THEN
        RETURN;
    END IF;
    changed := host_changed_items(p_items);
    endings := host_prefix_endings();

    SELECT array_agg(rpad(rpad(prefix, greatest(length(prefix), 16), 'x'), 32, '0')::uuid),
        array_agg(rpad(prefix, 32, 'f')::uuid)
    INTO v_lows, v_highs FROM unnest(p_prefixes) prefix;
    SELECT coalesce(array_agg(f.locator) FILTER (WHERE f.fits AND f.locator IS NOT NULL AND NOT f.is_prefix), '{}'),
        coalesce(array_agg(f.store) FILTER (WHERE f.fits AND f.locator IS NOT NULL AND NOT f.is_prefix), '{}'),
        coalesce(array_agg(DISTINCT p_prefixes[f.n]) FILTER (WHERE NOT f.fits), '{}'),
        coalesce(jsonb_agg(ARRAY[f.locator, f.store]) FILTER (WHERE f.fits AND f.locator IS NOT NULL AND f.is_prefix), '[]'),
        coalesce(array_agg(DISTINCT replace(locator_key(f.locator)::text, '-', ''))
            FILTER (WHERE f.fits AND f.locator IS NOT NULL AND endings <> ''), '{}')
    INTO locators, stores, cut, prefixes, keys
    FROM (
        SELECT l.n, l.locator, l.store, l.is_prefix, count(*) OVER so_far <= p_rows
            AND coalesce(sum(octet_length(l.locator)) OVER so_far, 0) <= p_bytes AS fits
        FROM (
            SELECT h.n, CASE WHEN (octet_length(h.locator) > p_longest) IS NOT TRUE THEN h.locator END, h.store, h.is_prefix
            FROM host_locators(v_lows, v_highs, p_rows + 1, p_items) h) l (n, locator, store, is_prefix)
        WINDOW so_far AS (PARTITION BY l.n ROWS UNBOUNDED PRECEDING)) f;
    PERFORM require_no_fault();
END $$;
