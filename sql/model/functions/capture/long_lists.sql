-- A capture's page bounds its rows, but one row's list can hold more items than a short transaction can take in.

-- A guess at the items in the lists of a capture of this size, which may be compressed.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.listed_items(p_source text, p_bytes integer)
RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_bytes < 200 THEN
        RETURN 0;
    END IF;
    RETURN p_bytes::bigint / 8 * (SELECT jsonb_array_length(t.intake -> 'lists') FROM model_tables t WHERE t.identity = p_source);
END $$;

-- The capture's cells, with its lists dealt out so that each slice gives a bounded number of items. Equal items go to the
-- same slice, so that of an update still shows which have left. Each slice repeats the rows' other values.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.slices_of(c knowledge_lifecycle.captures)
RETURNS SETOF text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_items CONSTANT integer := 120000;
    -- A field's id for each rule that goes through it.
    v_lists text[] := ARRAY(SELECT jsonb_array_elements_text(t.intake -> 'lists') FROM model_tables t WHERE t.identity = c.source);
BEGIN
    RETURN QUERY
    WITH cells AS (
        SELECT u.n, u.cell, line, cardinality(array_positions(v_lists, c.fields[line % cardinality(c.fields) + 1])) AS rules
        FROM unnest(c.cells) WITH ORDINALITY u (cell, n), LATERAL (SELECT ((u.n - 1) / array_length(c.cells, 2))::integer) l (line)
    ), items AS (
        SELECT e.n, e.rules, item FROM cells e, unnest(CASE WHEN e.rules > 0 THEN e.cell END::text[]) item
    ), total (slices) AS (
        SELECT coalesce(sum(i.rules), 0) / c_items + 1 FROM items i
    ), dealt (slice, n, cell) AS (
        SELECT abs(hashtextextended(i.item, 0) % (TABLE total)), i.n, array_agg(i.item ORDER BY i.item COLLATE "C")::text
        FROM items i GROUP BY 1, 2
    ), lines AS (
        SELECT s.slice, e.line, array_agg(CASE WHEN e.rules > 0 THEN d.cell ELSE e.cell END ORDER BY e.n) AS cells
        FROM generate_series(0, (TABLE total) - 1) s (slice) CROSS JOIN cells e LEFT JOIN dealt d USING (slice, n) GROUP BY 1, 2)
    SELECT array_agg(l.cells ORDER BY l.line) FROM lines l GROUP BY l.slice;
END $$;

-- Replaces one of the captures that may be too long with its slices, and returns whether there was one.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.slice_long_lists(p_captures tid[])
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    -- No trigger writes such a page, so it marks a slice.
    c_sliced CONSTANT integer := 2147483647;
    v_long captures;
    v_cells text[];
BEGIN
    DELETE FROM captures c WHERE c.ctid = (
        SELECT c.ctid FROM captures c WHERE c.ctid = ANY (p_captures) AND c.page < c_sliced
            AND listed_items(c.source, pg_column_size(c.cells)) > 30000 LIMIT 1)
    RETURNING c.* INTO v_long;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    v_long.page := c_sliced;
    FOR v_cells IN SELECT * FROM slices_of(v_long) LOOP
        v_long.cells := v_cells;
        INSERT INTO captures SELECT (v_long).*;
    END LOOP;
    RETURN true;
END $$;
