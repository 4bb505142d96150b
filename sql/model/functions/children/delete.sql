-- Children go first: deletes a rule's rows together with the rows of their own rules that refer to them.

-- What proofs need to know of some members. It must be read before they go.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.describe_members(p_family knowledge_lifecycle.relative[], p_nodes text[])
RETURNS TABLE (node text, subject uuid, tenant text, claims uuid[]) LANGUAGE plpgsql SET enable_nestloop = on AS $$
DECLARE
    g record;
BEGIN
    FOR g IN SELECT * FROM by_table(p_family, p_nodes) t WHERE subject_sql(t.name) IS NOT NULL LOOP
        RETURN QUERY EXECUTE format(
            'SELECT node_of(l.relation, l.tuple), %s, (%s)::text COLLATE "default", %s FROM unnest($1, $2) l (relation, tuple), LATERAL (
                SELECT * FROM %s t WHERE t.ctid = l.tuple AND t.tableoid = l.relation OFFSET 0) t',
            subject_sql(g.name), coalesce((SELECT min(u.tenant) FROM model_rules u WHERE u.target = g.name), ''''''),
            other_claims_sql(jsonb_populate_record(NULL::model_rules, jsonb_build_object('target', g.name, 'claim', ''))), g.name)
        USING g.relations, g.tuples;
    END LOOP;
END $$;

-- Records with each parent the children that are about to go, since its own rule will find nothing of them. For each item's
-- place, it gives how many rows go by a rule, how many of those a parent's proof counts, and the subjects of all.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.record_family(
    p_items knowledge_lifecycle.captured_items[], p_family knowledge_lifecycle.relative[], p_going text[])
RETURNS TABLE (place integer, deleted integer, ahead integer, subjects uuid[]) LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    -- A family can take several transactions, and a proof follows only records that are no older than their parent's.
    v_since timestamptz := (SELECT min(e.created_at) FROM cleanup_events e WHERE e.id = ANY (ARRAY(
        SELECT i.event FROM unnest(p_items) WITH ORDINALITY i WHERE i.ordinality IN (SELECT f.place FROM unnest(p_family) f))));
BEGIN
    RETURN QUERY
    WITH ties AS MATERIALIZED (
        -- A row that is reached in several ways counts once.
        SELECT f.place, f.node, f.holds, f.role,
            row_number() OVER (PARTITION BY f.node ORDER BY f.role <> 'root', f.role <> 'child', f.place) = 1 AND f.role <> 'cascade' AS counts
        FROM unnest(p_family) f JOIN unnest(p_going) g (node) USING (node) WHERE f.member_of IS NOT NULL
    ), described AS MATERIALIZED (
        SELECT * FROM describe_members(p_family, ARRAY(SELECT t.node FROM ties t UNION SELECT t.holds FROM ties t))
    ), parents AS (
        INSERT INTO cleanup_proofs (requested_at, claimed_at, rows, subject, erased, kind, cause, organization, children)
        SELECT v_since, now(), count(*) FILTER (WHERE t.counts), parent.subject, false, 'side_effects', 'chain', tenant_hash(parent.tenant),
            array_agg(DISTINCT child.subject) FILTER (WHERE child.subject IS NOT NULL)
        FROM ties t JOIN described parent ON parent.node = t.holds LEFT JOIN described child ON child.node = t.node
        GROUP BY parent.subject, parent.tenant
    ), claimed AS (
        INSERT INTO cleanup_proofs (requested_at, claimed_at, rows, object, erased, kind, cause, organization, children)
        SELECT now(), now(), count(*), claim, false, 'side_effects', 'chain', '', array_agg(d.subject)
        FROM described d JOIN unnest(p_going) g (node) USING (node), unnest(d.claims) claim
        WHERE EXISTS (SELECT FROM captured_items c WHERE c.key = claim OFFSET 0) OR EXISTS (SELECT FROM captures c WHERE c.cause <> 'chain')
        GROUP BY claim)
    SELECT t.place, count(*) FILTER (WHERE t.counts)::integer, count(*) FILTER (WHERE t.counts AND t.role = 'child')::integer,
        coalesce(array_agg(DISTINCT d.subject) FILTER (WHERE d.subject IS NOT NULL), '{}')
    FROM ties t LEFT JOIN described d USING (node) GROUP BY t.place;
END $$;

-- Deletes the members of these tables in one statement. A child's trigger may have updated its parent, as one that keeps
-- a count does, so each row is followed to its latest version.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_together(p_family knowledge_lifecycle.relative[], p_going text[], p_tables text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    c_rows CONSTANT text := '(SELECT f.relation, currtid2(f.relation::regclass::text, f.tuple) FROM unnest($1) f WHERE f.member_of = %L OFFSET 0)
        l (relation, tuple) WHERE t.ctid = l.tuple AND t.tableoid = l.relation';
    v_rows relative[] := ARRAY(SELECT f FROM among(p_family, p_going) f WHERE f.member_of = ANY (p_tables));
    v_deleted bigint;
    v_left boolean;
BEGIN
    EXECUTE (
        SELECT format('WITH %s SELECT %s',
            string_agg(format('gone%s AS (DELETE FROM %s t USING %s RETURNING 1)', t.n, t.name, format(c_rows, t.name)), ', '),
            string_agg(format('(SELECT count(*) FROM gone%s)', t.n), ' + '))
        FROM unnest(p_tables) WITH ORDINALITY t (name, n))
    INTO v_deleted USING v_rows;
    IF v_deleted < cardinality(v_rows) THEN
        EXECUTE (SELECT 'SELECT ' || string_agg(format('EXISTS (SELECT FROM %s t, %s)', name, format(c_rows, name)), ' OR ') FROM unnest(p_tables) name)
        INTO v_left USING v_rows;
    END IF;
    -- A trigger of the application's has kept one, so the others must come back.
    IF v_left THEN
        RAISE triggered_action_exception;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.ties_of_tables(p_family knowledge_lifecycle.relative[], p_going text[])
RETURNS TABLE (child text, parent text) LANGUAGE sql IMMUTABLE SET enable_nestloop = off AS $$
    WITH going AS MATERIALIZED (SELECT * FROM knowledge_lifecycle.among(p_family, p_going))
    SELECT DISTINCT child.member_of, parent.member_of
    FROM unnest(p_family) f JOIN going child ON child.node = f.node JOIN going parent ON parent.node = f.holds
    WHERE f.role <> 'keeper' AND child.member_of <> parent.member_of
$$;

-- Table by table, the children before their parents. Tables that refer to each other go in one statement.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_members(p_family knowledge_lifecycle.relative[], p_going text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_tables text[] := ARRAY(SELECT t.name FROM by_table(p_family, p_going) t);
    v_children text[];
    v_parents text[];
    v_next text[];
BEGIN
    SELECT array_agg(t.child), array_agg(t.parent) INTO v_children, v_parents FROM ties_of_tables(p_family, p_going) t;
    WHILE v_tables <> '{}' LOOP
        v_next := coalesce(nullif(ARRAY(
            SELECT unnest(v_tables) EXCEPT SELECT t.parent FROM unnest(v_children, v_parents) t (child, parent) WHERE t.child = ANY (v_tables)),
            '{}'), v_tables);
        PERFORM delete_together(p_family, p_going, v_next);
        v_tables := ARRAY(SELECT unnest(v_tables) EXCEPT SELECT unnest(v_next));
    END LOOP;
END $$;

-- What delete_slices() does, for a rule whose rows can have children. A family that fits a transaction goes whole or not at
-- all, so one is split only if it has the transaction to itself.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_families(
    r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[], p_walk text,
    p_budget integer, p_until timestamptz, p_may_split boolean)
RETURNS knowledge_lifecycle.deletion LANGUAGE plpgsql AS $$
DECLARE
    d deletion := no_deletion(cardinality(p_items));
    v_limit integer := first_slice(r, p_budget);
    v_worked boolean := false;
    v_roots relative[];
    v_plan record;
    v_part record;
BEGIN
    WHILE p_budget > 0 AND (NOT v_worked OR clock_timestamp() <= p_until) LOOP
        v_roots := ARRAY(
            SELECT as_root(l.place, r.target, l.relation, l.tuple) FROM lock_rows(r, p_items, d.first, least(v_limit, p_budget), d.staying) l);
        d.first := coalesce((v_roots[1]).place, cardinality(p_items) + 1);
        EXIT WHEN v_roots = '{}';
        v_plan := plan_family(r, p_items, p_walk, v_roots, p_budget, p_may_split AND NOT v_worked);
        d.staying := d.staying || v_plan.staying;
        IF v_plan.going <> '{}' THEN
            FOR v_part IN SELECT * FROM record_family(p_items, v_plan.family, v_plan.going) LOOP
                d.deleted[v_part.place] := d.deleted[v_part.place] + v_part.deleted;
                d.ahead[v_part.place] := d.ahead[v_part.place] + v_part.ahead;
                d.subjects[v_part.place] := d.subjects[v_part.place]::uuid[] || v_part.subjects;
            END LOOP;
            PERFORM delete_members(v_plan.family, v_plan.going);
            v_worked := true;
        END IF;
        EXIT WHEN NOT v_plan.whole;
        p_budget := p_budget - cardinality(v_plan.going);
        v_limit := least(v_limit, p_budget) * 4;
    END LOOP;
    -- What kept a root may have gone with another.
    IF v_worked THEN
        d.staying := (SELECT coalesce(jsonb_object_agg(node, 'more'::text), '{}') FROM jsonb_object_keys(d.staying) node);
    END IF;
    RETURN d;
END $$;
