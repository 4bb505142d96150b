-- The seconds since this was first asked of each object, in their order. It is remembered for a week beyond `p_min_age`.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.time_in_sight(p_objects uuid[], p_min_age float8)
RETURNS SETOF float8 LANGUAGE plpgsql AS $$
DECLARE
    v_before timestamptz := clock_timestamp() - make_interval(days => 7, secs => p_min_age);
BEGIN
    DELETE FROM first_sights s WHERE s.object = ANY (ARRAY(
        SELECT o.object FROM first_sights o WHERE o.at < v_before LIMIT 1000 FOR UPDATE SKIP LOCKED));
    INSERT INTO first_sights SELECT unnest(p_objects) ORDER BY 1 ON CONFLICT DO NOTHING;
    RETURN QUERY
    SELECT coalesce((SELECT date_part('epoch', clock_timestamp() - s.at) FROM first_sights s WHERE s.object = o.object), 0)
    FROM unnest(p_objects) WITH ORDINALITY o (object, n) ORDER BY o.n;
END $$;
