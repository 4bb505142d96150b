-- The records of proof that cleanup writes, and how they follow a chain.

-- What capture gives as the subject of `t`, a row of this table, as an expression. NULL if nothing is captured there.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.subject_sql(p_table text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('row_subject(%L, %s, %s)', t.identity,
        coalesce('as_text(t.' || quote_ident(knowledge_lifecycle.current_key(t)) || ')', 'NULL'), t.rendered)
    FROM knowledge_lifecycle.model_tables t WHERE t.name = p_table AND t.declared
$$;

-- The subjects of the rows that an item leaves, so that its proof follows them whenever they go. Many are gathered
-- under one subject, which all items share that leave the same rows.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.subjects_left(r knowledge_lifecycle.model_rules, p_item knowledge_lifecycle.captured_items)
RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    v_subject text := subject_sql(r.target);
    v_left uuid[];
    v_group uuid;
BEGIN
    IF v_subject IS NOT NULL THEN
        EXECUTE format('SELECT array_agg(%s) FROM unnest($1) i, LATERAL (SELECT * FROM %s t WHERE %s OFFSET 0) t',
            v_subject, r.target, r.matches)
        INTO v_left USING ARRAY[p_item];
    END IF;
    IF (cardinality(v_left) > 8) IS NOT TRUE THEN
        RETURN v_left;
    END IF;
    v_group := md5(ARRAY(SELECT unnest(v_left) ORDER BY 1)::text);
    INSERT INTO cleanup_proofs (requested_at, claimed_at, subject, erased, kind, cause, organization, children)
    SELECT 'infinity', now(), v_group, false, 'left', 'chain', '', v_left
    WHERE NOT EXISTS (SELECT FROM cleanup_proofs p WHERE p.subject = v_group);
    RETURN ARRAY[v_group];
END $$;

-- Rules that find the same table's rows by other columns will find nothing of a row that this rule has deleted. This gives
-- what such a rule's item would have claimed of `t`, as an expression.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.other_claims_sql(r knowledge_lifecycle.model_rules)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('ARRAY[%s]::uuid[]', string_agg(DISTINCT format('item_key(%L, %s)', u.claim, u.values_of), ', '))
    FROM knowledge_lifecycle.model_rules u
    WHERE u.target = r.target AND u.claim <> r.claim AND knowledge_lifecycle.subject_sql(r.target) IS NOT NULL
$$;

-- Our deletes can set off the application's cascades and triggers, and nothing says for which item a row went then. So
-- what was captured since the last call, apart from `p_known`, is gathered under one new subject that all of the items
-- follow. Returns that, or NULL if there is no such row.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.gather_side_effects(p_known uuid[], p_items knowledge_lifecycle.captured_items[])
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    v_events uuid[] := take_in_chain(p_items);
    v_others uuid[] := ARRAY(SELECT c.subject FROM captured_items c WHERE c.event = ANY (v_events) EXCEPT SELECT unnest(p_known));
    v_subject uuid;
BEGIN
    INSERT INTO cleanup_proofs (requested_at, claimed_at, subject, erased, kind, cause, organization, children)
    SELECT now(), now(), gen_random_uuid(), false, 'side_effects', 'chain', '', v_others WHERE v_others <> '{}'
    RETURNING subject INTO v_subject;
    RETURN v_subject;
END $$;

-- One record for each item that is done or has deleted rows.
--
-- An item whose object or rows are simply gone gets half a line. That is not so for the rows of a declared table, since
-- a proof follows those further, whichever item deleted them.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.record_proofs(p_results knowledge_lifecycle.item_result[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_leading_on text[] := ARRAY(SELECT r.id FROM model_rules r JOIN model_tables t ON t.name = r.target AND t.declared);
    v_finding text[] := ARRAY(SELECT r.id FROM model_rules r WHERE r.target IS NOT NULL);
BEGIN
    WITH worked AS MATERIALIZED (
        SELECT r.event, r.subject, r.rule, r.outcome, nullif(r.children, '{}') AS children,
            -- Children that went first are counted in the records of their parents.
            coalesce((r.counts -> 'rows_deleted')::bigint, 0) - coalesce((r.counts -> 'ahead')::bigint, 0) AS rows,
            CASE WHEN r.rule = ANY (v_finding) THEN r.key ELSE r.object END AS object
        FROM unnest(p_results) r
    ), done AS MATERIALIZED (
        SELECT d.*, d.outcome IN ('deleted', 'missing') OR d.outcome = 'rows_gone' AND d.children IS NULL AND d.rule <> ALL (v_leading_on)
            AND d.object NOT IN (SELECT o.object FROM worked o WHERE o.children IS NOT NULL)
            AND NOT EXISTS (
                SELECT FROM cleanup_proofs o WHERE o.children IS NOT NULL AND o.rows > 0 AND o.object = d.object OFFSET 0) AS short
        FROM worked d WHERE d.outcome IS NOT NULL OR d.rows > 0 OR d.children IS NOT NULL
    ), events AS MATERIALIZED (
        SELECT e.id AS event, e.created_at, e.updated_at, e.erases, CASE e.cause WHEN 'statement' THEN 'request' ELSE e.cause END AS cause,
            tenant_hash(e.organization_id) AS organization_id, e.actor
        FROM cleanup_events e WHERE e.id = ANY (ARRAY(SELECT DISTINCT d.event FROM done d))
    ), records AS (
        INSERT INTO cleanup_proofs (
            requested_at, claimed_at, rows, subject, event, object, erased, kind, cause, organization, actor, outcome, children)
        SELECT e.created_at, e.updated_at, d.rows, d.subject, event, d.object, e.erases, 'row', e.cause, e.organization_id, e.actor,
            d.outcome, d.children
        FROM done d JOIN events e USING (event)
        -- What is spared again has its record already.
        WHERE d.short IS NOT TRUE AND (e.cause IN ('recheck', 'last_mention') AND is_spared(d.outcome) AND d.rows = 0) IS NOT TRUE
    ), pages AS (
        INSERT INTO proof_pages (requested_at, claimed_at, event, erased, kind, cause, organization, actor)
        SELECT e.created_at, e.updated_at, e.event, e.erases, 'row', e.cause, e.organization_id, e.actor FROM events e
        WHERE e.event IN (SELECT d.event FROM done d WHERE d.short) RETURNING id, event
    ), halves AS (
        SELECT d.*, row_number() OVER (PARTITION BY d.event, d.subject, d.outcome = 'rows_gone') AS line FROM done d WHERE d.short)
    INSERT INTO proof_lines (page, subject, object, found, rows, missing)
    SELECT g.id, l.subject, l.object, l.found, l.rows, l.missing FROM pages g JOIN (
        SELECT h.event, h.subject, (array_agg(h.object) FILTER (WHERE h.outcome <> 'rows_gone'))[1] AS object,
            (array_agg(h.object) FILTER (WHERE h.outcome = 'rows_gone'))[1] AS found, sum(h.rows) AS rows,
            bool_or(h.outcome = 'missing') FILTER (WHERE h.outcome <> 'rows_gone') AS missing
        FROM halves h GROUP BY h.event, h.subject, h.line) l USING (event);
END $$;

-- Those of the subjects that still have items. Finding them reads the whole backlog.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_unfinished_subjects(p_subjects uuid[])
RETURNS SETOF uuid LANGUAGE sql STABLE AS $$
    SELECT c.subject FROM knowledge_lifecycle.pending_items() c WHERE p_subjects <> '{}' AND c.subject IN (SELECT unnest(p_subjects))
$$;
