-- A derived item runs twice: when its short grace period ends, and with the other items when the long one does.

-- Gives the items that are done, of the events in their first run, the state 'done_early'. What such an item left
-- is not counted, since the second run judges that again.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.keep_for_second_run(p_results knowledge_lifecycle.item_result[], p_early uuid[])
RETURNS knowledge_lifecycle.item_result[] LANGUAGE plpgsql AS $$
BEGIN
    IF p_early = '{}' THEN
        RETURN p_results;
    END IF;
    WITH worked AS (
        UPDATE captured_items c SET done_early = r.state IS NULL FROM unnest(p_results) r
        WHERE r.event IN (SELECT unnest(p_early)) AND c.event = r.event AND c.number = r.number
        RETURNING c.rule, c.key, c.rendered, c.subject, as_count(coalesce(r.counts -> 'rows_deleted', r.counts -> 'emptied')) AS rows)
    INSERT INTO derived_removals SELECT w.rule, w.key, w.rendered, w.subject FROM worked w WHERE w.rows > 0
    ORDER BY w.rule, w.key ON CONFLICT DO NOTHING;
    RETURN ARRAY(
        SELECT CASE WHEN r.state IS NULL AND r.event IN (SELECT unnest(p_early))
            THEN (r.event, r.number, 'done_early', r.counts - ARRAY['still_owned', 'rows_linked', 'rows_mentioned', 'objects_abandoned'],
                r.children, NULL, r.rule, r.key, r.subject, r.rendered, r.object)::item_result
            ELSE r END
        FROM unnest(p_results) r);
END $$;

-- Sends those of the events that have no derived item left back to wait for the end of the long period.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.end_first_run(p_events uuid[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE cleanup_events e SET early = false WHERE e.id = ANY (p_events) AND NOT awaits_first_run(e.id);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.awaits_first_run(p_event uuid)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM captured_items c
        WHERE c.event = p_event AND NOT c.done_early AND c.rule = ANY (ARRAY(SELECT r.id FROM model_rules r WHERE r.derived)));
END $$;

-- Once an item is finished and no owner has come back, nobody can miss its derived rows.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.settle_derived_removals(p_results knowledge_lifecycle.item_result[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM derived_removals) THEN
        DELETE FROM derived_removals d WHERE d.ctid = ANY (ARRAY(
            SELECT (SELECT o.ctid FROM derived_removals o WHERE o.rule = r.rule AND o.key = r.key)
            FROM unnest(p_results) r WHERE r.state IS NULL AND r.counts -> 'still_owned' = '0'));
    END IF;
END $$;

-- How many rows have come back after their derived rows went, and still have none. NULL if that cannot be seen now.
-- The daemon forgets a removal of vectors once it has seen them again.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.count_without_derived()
RETURNS bigint LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET jit = off SET lock_timeout = '400ms' AS $$
DECLARE
    r model_rules;
    v_found uuid[];
    v_subjects uuid[] := '{}';
BEGIN
    FOR r IN SELECT * FROM model_rules u WHERE EXISTS (SELECT FROM derived_removals d WHERE d.rule = u.id) LOOP
        EXECUTE format(
            'SELECT array_agg(coalesce(i.subject, i.key)) FROM (SELECT * FROM derived_removals i WHERE i.rule = $1 AND %s OFFSET 0) i
            WHERE NOT %s', r.owned,
            CASE r.kind WHEN 'rows' THEN format('EXISTS (SELECT FROM %s t WHERE %s OFFSET 0)', r.target, r.matches) ELSE 'false' END)
        INTO v_found USING r.id;
        v_subjects := v_subjects || v_found;
    END LOOP;
    RETURN (SELECT count(DISTINCT subject) FROM unnest(v_subjects) subject);
EXCEPTION WHEN syntax_error_or_access_rule_violation OR lock_not_available THEN
    RETURN NULL;
END $$;
