-- Links and mentions that the application has deleted. Their rows may be restored, so they count for a while longer.

-- It is the same for all texts that any type takes for one key.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.link_key(p_place text, p_value text)
RETURNS uuid LANGUAGE sql IMMUTABLE AS $$
    SELECT md5(p_place || lower(knowledge_lifecycle.number_text(knowledge_lifecycle.uuid_text(p_value)) COLLATE "default"))::uuid
$$;

-- How long a reference counts that was lost from this column.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.loss_grace(p_place text, p_derived boolean)
RETURNS interval LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN greatest(
        (SELECT CASE WHEN p_derived THEN p.derived ELSE p.grace END FROM cleanup_policy p),
        (SELECT max(t.grace) FROM model_tables t WHERE p_place = ANY (t.places)));
END $$;

-- Why a lost reference still counts, or NULL if it does not.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.loss_barrier(p_tenant text, p_place text, p_at timestamptz, p_derived boolean)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(tenant_barrier(p_tenant), CASE
        WHEN EXISTS (SELECT FROM cleanup_brakes b WHERE b.organization = p_tenant) THEN 'brake_tripped'
        WHEN p_at > statement_timestamp() - loss_grace(p_place, p_derived) THEN 'grace_period' END);
END $$;

-- Why a row must wait for a lost link with one of these keys, or NULL.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.lost_link_barrier(p_keys uuid[], p_derived boolean)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT max(loss_barrier(last.tenant, last.place, last.at, p_derived)) FROM (
            SELECT l.tenant, l.place, max(l.at) FROM lost_references l WHERE l.key = ANY (p_keys) GROUP BY l.tenant, l.place
        ) last (tenant, place, at));
END $$;

-- Notes for `status` until when the items wait whose rows have lost a link.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.note_ends_of_links(p_results knowledge_lifecycle.item_result[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    g record;
BEGIN
    FOR g IN
        SELECT u.target, u.matches, u.link_keys, u.derived, array_agg(c.item) AS items FROM unnest(p_results) r,
            LATERAL (SELECT c.rule, c FROM captured_items c WHERE c.event = r.event AND c.number = r.number OFFSET 0) c (rule, item), model_rules u
        WHERE r.state = 'grace_period' AND u.id = c.rule AND u.link_keys IS NOT NULL GROUP BY u.id
    LOOP
        EXECUTE format(
            'UPDATE cleanup_events e SET links_end = w.until FROM (
                SELECT i.event, max(l.at + loss_grace(l.place, $2)) FROM unnest($1) i, LATERAL (SELECT * FROM %s t WHERE %s OFFSET 0) t,
                    LATERAL (SELECT * FROM lost_references l WHERE l.key = ANY (%s) OFFSET 0) l
                GROUP BY i.event) w (event, until)
            WHERE e.id = w.event', g.target, g.matches, g.link_keys)
        USING g.items, g.derived;
    END LOOP;
END $$;

-- The keys of the lost links that still count, and have not been taken in.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.untaken_links(p_derived boolean)
RETURNS uuid[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT l.key FROM losses_in(few_captures()) l WHERE l.key IS NOT NULL AND loss_barrier(l.tenant, l.place, l.at, p_derived) IS NOT NULL);
END $$;

-- The texts of these columns that were deleted, and whose mentions still count.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.lost_mentions(p_places text[])
RETURNS SETOF text LANGUAGE sql STABLE AS $$
    SELECT l.text FROM (
        SELECT l.at, l.tenant, l.place, l.text FROM knowledge_lifecycle.lost_references l
        UNION ALL
        SELECT l.at, l.tenant, l.place, l.text FROM knowledge_lifecycle.capture_runs() run, knowledge_lifecycle.losses_in(run) l) l
    WHERE l.place = ANY (p_places) AND l.text IS NOT NULL AND knowledge_lifecycle.loss_barrier(l.tenant, l.place, l.at, false) IS NOT NULL
$$;

-- Removes some that no longer count, and returns whether there may be more.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.forget_lost_references()
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    c_size CONSTANT integer := 1000;
    v_before timestamptz := statement_timestamp() - (SELECT p.grace FROM cleanup_policy p);
    v_stopped text[] := ARRAY(SELECT h.tenant FROM cleanup_holds h UNION SELECT p.organization FROM cleanup_pauses p);
    -- The columns whose table's own period is longer, each with the time before which their references no longer count.
    v_longer jsonb := (SELECT jsonb_object_agg(place, statement_timestamp() - t.grace) FROM model_tables t, unnest(t.places) place WHERE t.grace > '0');
    v_expired bigint[] := ARRAY(
        SELECT l.id FROM lost_references l
        WHERE '' <> ALL (v_stopped) AND l.at <= v_before AND l.tenant <> ALL (v_stopped)
            AND (l.at > (v_longer ->> l.place)::timestamptz) IS NOT TRUE
            AND l.tenant NOT IN (SELECT b.organization FROM cleanup_brakes b)
        ORDER BY l.at LIMIT c_size FOR UPDATE SKIP LOCKED);
BEGIN
    DELETE FROM lost_references l WHERE l.id = ANY (v_expired);
    RETURN cardinality(v_expired) = c_size;
END $$;
