-- The last check before objects are deleted.
--   held      whether the owner holds all of `p_events` and may work on them; if not, it learns nothing else
--   changed   those of `p_items` whose objects are no longer to be deleted
--   locators  of the live rows whose locator_key() starts with one of `p_prefixes`, which are 16 to 32 hex digits
--   stores    for each locator, how it is read, as prepare() gives that
--   cut       the prefixes whose answer is incomplete, because they have over `p_rows` rows or `p_bytes` bytes
--   prefixes  the locators that keep every object whose name starts with them, each with its store; `locators` lacks these
--   endings   the characters in which such a locator can end
--   keys      if there are endings, the locator keys of all that the answer has
--   overdue   if some prefix is cut, the seconds for which each event has been past its grace period
--   hashes    for a survey, those of each prefix's locators
--   outdated  whether the answer lacks some of the rows that a survey has not met
-- A survey, `p_survey`, also gets the rows that keep nothing now, but only locators that can be paths. `p_met` maps file
-- names to all hashes from their surveys, and the answer then has the other rows of these names too.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.check_sharing(
    p_owner text, p_fence text, p_events uuid[], p_items text[], p_prefixes text[],
    p_rows integer, p_bytes bigint, p_survey boolean, p_met jsonb,
    OUT held boolean, OUT changed text[], OUT locators text[], OUT stores text[], OUT cut text[],
    OUT prefixes jsonb, OUT endings text, OUT keys text[], OUT overdue jsonb, OUT hashes jsonb, OUT outdated boolean)
LANGUAGE plpgsql AS $$
BEGIN
    -- A table that is rewritten looks empty to every older snapshot, so the lock comes before the snapshot.
    PERFORM host_lock_locators();
    SELECT * INTO held, changed, locators, stores, cut, prefixes, endings, keys, overdue, hashes, outdated
    FROM read_sharing(p_owner, p_fence, p_events, p_items, p_prefixes, p_rows, p_bytes, p_survey, p_met);
END $$;

-- It is STABLE, so all of it reads one snapshot.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.read_sharing(
    p_owner text, p_fence text, p_events uuid[], p_items text[], p_prefixes text[],
    p_rows integer, p_bytes bigint, p_survey boolean, p_met jsonb,
    OUT held boolean, OUT changed text[], OUT locators text[], OUT stores text[], OUT cut text[],
    OUT prefixes jsonb, OUT endings text, OUT keys text[], OUT overdue jsonb, OUT hashes jsonb, OUT outdated boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_most_unmet CONSTANT integer := 4000;
    v_unmet text[] := '{}';
    v_asked text[];
    v_lows uuid[];
    v_highs uuid[];
BEGIN
    SELECT count(*) = cardinality(p_events) AND count(*) > 0 AND NOT EXISTS (SELECT FROM barriers(p_events)),
        p_items, '{}', '{}', '{}', '[]', '', '{}', '{}', '{}', false
    INTO held, changed, locators, stores, cut, prefixes, endings, keys, overdue, hashes, outdated
    FROM @events@ e WHERE e.id = ANY (p_events) AND is_held(e, p_owner, p_fence);
    IF NOT held THEN
        RETURN;
    END IF;
    changed := host_changed_items(p_items);
    endings := host_prefix_endings();
    IF p_met <> '{}' THEN
        v_unmet := unmet_keys(p_met, c_most_unmet);
    END IF;
    v_asked := p_prefixes || v_unmet;

    SELECT array_agg(rpad(rpad(prefix, greatest(length(prefix), 16), 'x'), 32, '0')::uuid),
        array_agg(rpad(prefix, 32, 'f')::uuid)
    INTO v_lows, v_highs FROM unnest(v_asked) prefix;
    WITH found AS MATERIALIZED (
        SELECT l.n, l.locator, l.store, l.is_prefix, count(*) OVER so_far <= p_rows
            AND coalesce(sum(octet_length(l.locator)) OVER so_far, 0) <= p_bytes AS fits
        FROM (
            SELECT h.n, CASE WHEN NOT p_survey OR can_be_path(h.locator) THEN h.locator END, h.store, h.is_prefix
            FROM host_locators(v_lows, v_highs, p_rows + 1, CASE WHEN NOT p_survey THEN p_items END) h) l (n, locator, store, is_prefix)
        WINDOW so_far AS (PARTITION BY l.n ROWS UNBOUNDED PRECEDING))
    SELECT coalesce(array_agg(f.locator) FILTER (WHERE f.fits AND f.locator IS NOT NULL AND NOT f.is_prefix), '{}'),
        coalesce(array_agg(f.store) FILTER (WHERE f.fits AND f.locator IS NOT NULL AND NOT f.is_prefix), '{}'),
        coalesce(array_agg(DISTINCT v_asked[f.n]) FILTER (WHERE NOT f.fits), '{}'),
        coalesce(jsonb_agg(ARRAY[f.locator, f.store]) FILTER (WHERE f.fits AND f.locator IS NOT NULL AND f.is_prefix), '[]'),
        coalesce(array_agg(DISTINCT replace(locator_key(f.locator)::text, '-', ''))
            FILTER (WHERE f.fits AND f.locator IS NOT NULL AND endings <> ''), '{}'),
        (SELECT coalesce(jsonb_object_agg(v_asked[g.n], g.hashes), '{}') FROM (
            SELECT s.n, string_agg(DISTINCT locator_hash(s.locator, s.store, s.is_prefix)::text COLLATE "C", ',')
            FROM found s WHERE p_survey AND s.fits AND s.locator IS NOT NULL GROUP BY s.n) g (n, hashes)),
        cardinality(v_unmet) = c_most_unmet OR count(*) FILTER (WHERE NOT f.fits AND f.n > cardinality(p_prefixes)) > 0
    INTO locators, stores, cut, prefixes, keys, hashes, outdated FROM found f;
    IF cut <> '{}' AND NOT p_survey THEN
        overdue := seconds_overdue(p_events);
    END IF;
    PERFORM require_no_fault();
END $$;
