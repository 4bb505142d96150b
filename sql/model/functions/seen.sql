-- A wrong template or store shows every object as absent. So an absent object counts as gone only once some object of its
-- rule has been seen in that store, and until then its record of proof says `never_seen`.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.absence_counts(p_rule text, p_store uuid)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM knowledge_lifecycle.seen_rules s WHERE s.rule = p_rule AND s.store = p_store)
        OR EXISTS (SELECT FROM knowledge_lifecycle.model_rules r WHERE r.id = p_rule AND r.optional)
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_note_seen(p_rules text[], p_store uuid)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO knowledge_lifecycle.seen_rules SELECT unnest(p_rules), p_store ORDER BY 1 ON CONFLICT DO NOTHING
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_doubt_absences(
    p_events knowledge_lifecycle.cleanup_events[], p_items text[], p_outcomes text[], p_objects text[], p_stores text[])
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    v_events uuid[] := ARRAY(SELECT e.id FROM unnest(p_events) e);
BEGIN
    IF array_position(p_outcomes, 'missing') IS NULL THEN
        RETURN p_outcomes;
    END IF;
    -- A first run leaves no record that could wait.
    v_events := other_events(v_events, early_events(v_events));
    WITH unseen AS MATERIALIZED (
        SELECT i.n, c.rule, i.store::uuid, c.event, c.subject, i.object::uuid
        FROM unnest(p_items, p_outcomes, p_objects, p_stores) WITH ORDINALITY i (id, outcome, object, store, n), LATERAL (
            SELECT c.* FROM captured_items c WHERE c.event = item_event(i.id) AND c.number = item_number(i.id) OFFSET 0) c
        WHERE i.outcome = 'missing' AND i.store IS NOT NULL AND c.event = ANY (v_events) AND NOT absence_counts(c.rule, i.store::uuid)
    ), noted AS (
        INSERT INTO unseen_objects (rule, store, event, subject, object) SELECT u.rule, u.store, u.event, u.subject, u.object FROM unseen u)
    SELECT array_agg(CASE WHEN o.n IN (SELECT u.n FROM unseen u) THEN 'never_seen' ELSE o.outcome END ORDER BY o.n)
    INTO p_outcomes FROM unnest(p_outcomes) WITH ORDINALITY o (outcome, n);
    RETURN p_outcomes;
END $$;

-- The rules of which an object is still to be seen: in any of these stores, or in one where a proof waits for that.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.rules_to_see(p_stores uuid[])
RETURNS SETOF text LANGUAGE sql STABLE AS $$
    SELECT r.id FROM knowledge_lifecycle.model_rules r,
        LATERAL (SELECT s.store, knowledge_lifecycle.absence_counts(r.id, s.store) FROM unnest(p_stores) s (store)) s (store, counts)
    WHERE r.locator IS NOT NULL AND r.applies <> 'false' GROUP BY r.id
    HAVING NOT bool_or(s.counts) OR bool_or(NOT s.counts AND EXISTS (
        SELECT FROM knowledge_lifecycle.unseen_objects u WHERE u.rule = r.id AND u.store = s.store OFFSET 0))
$$;

-- Completes up to `p_size` records that no longer need to wait, and returns how many.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.settle_unseen(p_size integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_due bigint[] := ARRAY(
        SELECT u.id FROM seen_rules s, LATERAL (
            SELECT u.id FROM unseen_objects u WHERE u.rule = s.rule AND u.store = s.store LIMIT p_size FOR UPDATE SKIP LOCKED) u
        UNION ALL
        SELECT u.id FROM model_rules r, LATERAL (
            SELECT u.id FROM unseen_objects u WHERE u.rule = r.id LIMIT p_size FOR UPDATE SKIP LOCKED) u
        WHERE r.optional
        LIMIT p_size);
BEGIN
    WITH settled AS (DELETE FROM unseen_objects u WHERE u.id = ANY (v_due) RETURNING u.*)
    UPDATE cleanup_proofs p SET outcome = CASE WHEN p.object IN (
        SELECT u.object FROM settled u JOIN model_rules r ON r.id = u.rule AND r.kind = 'vectors') THEN 'rows_gone' ELSE 'missing' END
    WHERE p.ctid = ANY (ARRAY(
        SELECT waiting.ctid FROM settled u, LATERAL (
            SELECT w.ctid FROM cleanup_proofs w
            WHERE w.outcome = 'never_seen' AND w.object = u.object
                AND (w.event = u.event AND w.subject IS NOT DISTINCT FROM u.subject) IS TRUE OFFSET 0) waiting));
    RETURN cardinality(v_due);
END $$;

-- An equal share for each rule that deletes and whose objects must exist, from a random place in its index.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_sample(p_size integer, p_rule text)
RETURNS TABLE (locator text, store text, is_prefix boolean) LANGUAGE plpgsql AS $$
DECLARE
    v_rules model_rules[] := ARRAY(
        SELECT r FROM model_rules r
        WHERE r.locator IS NOT NULL AND r.applies <> 'false' AND r.optional IS NOT TRUE AND r.id = coalesce(p_rule, r.id));
    r model_rules;
BEGIN
    PERFORM require_no_fault();
    FOREACH r IN ARRAY v_rules LOOP
        RETURN QUERY EXECUTE format('SELECT f.locator COLLATE "default", $3, $4 FROM (%s) f (locator)', r.sample)
        USING greatest(p_size / cardinality(v_rules), 1), r.keep || ''::text, r.store, r.ending IS NOT NULL;
    END LOOP;
END $$;

-- A volume that has been adopted keeps what was seen and missed in its folder before.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.inherit_sightings(p_former uuid[], p_store uuid)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH former AS (DELETE FROM seen_rules s WHERE s.store = ANY (p_former) RETURNING s.rule)
    INSERT INTO seen_rules SELECT DISTINCT f.rule, p_store FROM former f ORDER BY 1 ON CONFLICT DO NOTHING;
    UPDATE unseen_objects u SET store = p_store WHERE u.rule = ANY (ARRAY(SELECT r.id FROM model_rules r)) AND u.store = ANY (p_former);
END $$;
