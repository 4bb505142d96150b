-- The records of proof that cleanup writes, and how they follow a chain.

-- What capture gives as the subject of `t`, a row of this table, as an expression. NULL if nothing is captured there.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.subject_sql(p_table text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('row_subject(%L, %s, %s)', t.identity,
        coalesce('as_text(t.' || quote_ident(knowledge_lifecycle.current_key(t)) || ')', 'NULL'), t.rendered)
    FROM knowledge_lifecycle.model_tables t WHERE t.name = p_table AND t.declared
$$;

-- The subjects of the rows that an item leaves, so that its proof follows them whenever they go.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.subjects_left(r knowledge_lifecycle.model_rules, p_item knowledge_lifecycle.captured_items)
RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    v_subject text := subject_sql(r.target);
    v_left uuid[];
BEGIN
    IF v_subject IS NOT NULL THEN
        EXECUTE format('SELECT array_agg(%s) FROM unnest($1) i, LATERAL (SELECT * FROM %s t WHERE %s OFFSET 0) t',
            v_subject, r.target, r.matches)
        INTO v_left USING ARRAY[p_item];
    END IF;
    RETURN v_left;
END $$;

-- Our deletes can set off the application's cascades and triggers, and nothing says for which item a row went then. So
-- what was captured since the last call, apart from `p_known`, is gathered under one new subject that all of the items
-- follow. Returns that, or NULL if there is no such row.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.gather_side_effects(p_known uuid[])
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    v_events uuid[] := string_to_array(ltrim(current_setting('knowledge_lifecycle.chained', true), ','), ',');
    v_others uuid[] := ARRAY(SELECT c.subject FROM captured_items c WHERE c.event = ANY (v_events) EXCEPT SELECT unnest(p_known));
    v_subject uuid;
BEGIN
    PERFORM set_config('knowledge_lifecycle.chained', '', true);
    INSERT INTO cleanup_proofs (requested_at, claimed_at, subject, erased, kind, cause, organization, children)
    SELECT now(), now(), gen_random_uuid(), false, 'side_effects', 'chain', '', v_others WHERE v_others <> '{}'
    RETURNING subject INTO v_subject;
    RETURN v_subject;
END $$;

-- One record for each item that is done or has deleted rows. It must come before the items are forgotten.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.record_proofs(
    p_results knowledge_lifecycle.item_result[], p_items text[], p_objects text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_objects jsonb := (
        SELECT jsonb_object_agg(i.id, i.object) FROM unnest(p_items, p_objects) i (id, object) WHERE i.object IS NOT NULL);
BEGIN
    INSERT INTO cleanup_proofs (
        requested_at, claimed_at, rows, subject, event, object, erased, kind, cause, organization, actor, outcome, children)
    SELECT e.created_at, e.updated_at, as_count(d.counts -> 'rows_deleted'), c.subject, e.id,
        CASE WHEN r.target IS NULL THEN (v_objects ->> (d.event || '/' || d.number))::uuid ELSE item_key(r.claim, c.rendered) END,
        e.erases, 'row', CASE e.cause WHEN 'statement' THEN 'request' ELSE e.cause END, e.organization_id, e.actor,
        CASE WHEN d.state IS NOT NULL THEN NULL
            WHEN d.counts ? 'items_skipped' THEN 'skipped'
            WHEN d.counts ? 'objects_shared' AND EXISTS (
                SELECT FROM model_rules u WHERE u.store = r.store AND c.rendered[1] = ANY (u.keep)) THEN 'keep'
            WHEN r.target IS NULL THEN (SELECT substr(k, length('objects_') + 1) FROM jsonb_object_keys(d.counts) k)
            WHEN d.counts -> 'still_owned' <> '0' THEN 'still_owned'
            WHEN d.counts -> 'rows_mentioned' <> '0' THEN 'mentioned'
            WHEN d.counts -> 'rows_linked' <> '0' THEN 'linked'
            ELSE 'rows_gone' END,
        nullif(d.children, '{}')
    FROM unnest(p_results) d
    CROSS JOIN LATERAL (SELECT * FROM captured_items c WHERE c.event = d.event AND c.number = d.number OFFSET 0) c
    CROSS JOIN LATERAL (SELECT * FROM cleanup_events e WHERE e.id = d.event OFFSET 0) e
    LEFT JOIN LATERAL (SELECT r.target, r.claim, r.store FROM model_rules r WHERE r.id = c.rule OFFSET 0) r ON true
    WHERE d.state IS NULL OR d.counts -> 'rows_deleted' <> '0';
END $$;

-- Those of the subjects that still have items. Finding them reads the whole backlog.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_unfinished_subjects(p_subjects uuid[])
RETURNS SETOF uuid LANGUAGE sql STABLE AS $$
    SELECT c.subject FROM knowledge_lifecycle.captured_items c WHERE p_subjects <> '{}' AND c.subject IN (SELECT unnest(p_subjects))
$$;
