-- Decides which rows of a family go. No member goes unless its root and all the other members of that root can.
-- The planner takes every array for short, so the functions that join two of them forbid nested loops.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.members_of(p_family knowledge_lifecycle.relative[])
RETURNS SETOF text LANGUAGE sql IMMUTABLE AS $$ SELECT DISTINCT f.node FROM unnest(p_family) f WHERE f.member_of IS NOT NULL $$;

-- These nodes and all that they hold, at any distance, each with the reasons that have reached it.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.held_by(p_ties knowledge_lifecycle.relative[], p_nodes text[], p_reasons text[])
RETURNS TABLE (node text, reason text) LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- A join could read all the ties again at each level.
    v_holds jsonb := (
        SELECT jsonb_object_agg(t.node, t.holds)
        FROM (SELECT f.node, jsonb_agg(f.holds) FROM unnest(p_ties) f WHERE f.holds IS NOT NULL GROUP BY f.node) t (node, holds));
BEGIN
    RETURN QUERY
    WITH RECURSIVE held (node, reason) AS (
        SELECT * FROM unnest(p_nodes, p_reasons)
        UNION
        SELECT jsonb_array_elements_text(v_holds -> h.node), h.reason FROM held h)
    SELECT * FROM held;
END $$;

-- Maps each root that must stay to its reason, or is NULL. `p_busy` are the members that another transaction has locked.
-- Unless the family goes `p_at_once`, PostgreSQL's refusal would come too late for the children, so any foreign key counts.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.staying_roots(p_family knowledge_lifecycle.relative[], p_busy text[], p_at_once boolean)
RETURNS jsonb LANGUAGE plpgsql IMMUTABLE SET enable_nestloop = off AS $$
DECLARE
    v_nodes text[];
    v_reasons text[];
BEGIN
    SELECT array_agg(s.node), array_agg(CASE s.reason WHEN 'mentioned' THEN 'linked' WHEN 'unasked' THEN 'asked' ELSE s.reason END)
    INTO v_nodes, v_reasons FROM (
        SELECT f.node, f.standing FROM unnest(p_family) f WHERE f.member_of IS NOT NULL
        UNION
        SELECT unnest(p_busy), 'row_busy'
        UNION
        SELECT f.holds, coalesce(f.standing, CASE WHEN NOT p_at_once THEN 'row_referenced' END)
        FROM unnest(p_family) f LEFT JOIN members_of(p_family) m (node) USING (node) WHERE m.node IS NULL) s (node, reason)
    WHERE s.reason IS NOT NULL;
    IF v_nodes IS NULL THEN
        RETURN NULL;
    END IF;
    -- What no waiting can end comes first, and a failure last.
    RETURN (SELECT jsonb_object_agg(s.node, s.reason) FROM (
        SELECT DISTINCT ON (h.node) h.* FROM held_by(p_family, v_nodes, v_reasons) h JOIN unnest(p_family) f ON f.node = h.node AND f.role = 'root'
        ORDER BY h.node, h.reason <> 'linked', h.reason = 'row_referenced', h.reason) s);
END $$;

-- Up to `p_size` members to which no other member refers, the deepest first.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.first_to_go(p_family knowledge_lifecycle.relative[], p_size integer)
RETURNS text[] LANGUAGE plpgsql IMMUTABLE SET enable_nestloop = off AS $$
DECLARE
    v_ties relative[] := ARRAY(SELECT f FROM unnest(p_family) f WHERE f.role <> 'keeper' AND f.node <> f.holds);
    v_chosen text[] := ARRAY(
        SELECT f.node FROM unnest(p_family) WITH ORDINALITY f LEFT JOIN (SELECT DISTINCT t.holds FROM unnest(v_ties) t) parent ON parent.holds = f.node
        WHERE f.member_of IS NOT NULL GROUP BY f.node ORDER BY bool_or(parent.holds IS NOT NULL), max(f.ordinality) DESC LIMIT p_size);
    v_others text[] := ARRAY(SELECT members_of(p_family) EXCEPT SELECT unnest(v_chosen));
BEGIN
    RETURN ARRAY(SELECT unnest(v_chosen) EXCEPT SELECT h.node FROM held_by(v_ties, v_others, '{}') h);
END $$;

-- The members among these nodes, each once.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.among(p_family knowledge_lifecycle.relative[], p_nodes text[])
RETURNS SETOF knowledge_lifecycle.relative LANGUAGE sql IMMUTABLE SET enable_nestloop = off AS $$
    SELECT DISTINCT ON (f.node) f.* FROM unnest(p_family) f JOIN unnest(p_nodes) n (node) ON n.node = f.node WHERE f.member_of IS NOT NULL
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.by_table(p_family knowledge_lifecycle.relative[], p_nodes text[])
RETURNS TABLE (name text, relations oid[], tuples tid[]) LANGUAGE sql IMMUTABLE AS $$
    SELECT m.member_of, array_agg(m.relation), array_agg(m.tuple) FROM knowledge_lifecycle.among(p_family, p_nodes) m GROUP BY m.member_of
$$;

-- Returns those that it could lock.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.lock_members(p_family knowledge_lifecycle.relative[], p_nodes text[])
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    g record;
BEGIN
    FOR g IN SELECT * FROM by_table(p_family, p_nodes) LOOP
        RETURN QUERY EXECUTE format(
            'SELECT node_of(t.tableoid, t.ctid) FROM unnest($1, $2) l (relation, tuple), LATERAL (
                SELECT t.tableoid, t.ctid FROM %s t WHERE t.ctid = l.tuple AND t.tableoid = l.relation FOR UPDATE OF t SKIP LOCKED) t', g.name)
        USING g.relations, g.tuples;
    END LOOP;
END $$;

-- Maps each root that has got an owner or a link since it was locked to 'more', so that it is judged again. Or it is NULL.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.reclaimed_roots(
    r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[], p_roots knowledge_lifecycle.relative[])
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_reclaimed jsonb;
BEGIN
    EXECUTE format(
        'SELECT jsonb_object_agg(f.node, ''more''::text) FROM unnest($2) f
        WHERE f.place IN (SELECT i.ordinality FROM unnest($1) WITH ORDINALITY i WHERE %s OFFSET 0)
            OR EXISTS (SELECT FROM %s t WHERE t.ctid = f.tuple AND t.tableoid = f.relation AND %s OFFSET 0)',
        owned_sql(r), r.target, r.linked)
    INTO v_reclaimed USING p_items[:(SELECT max(f.place) FROM unnest(p_roots) f)], p_roots;
    RETURN v_reclaimed;
END $$;

-- Takes as many of the roots as can go with their families within `p_budget` rows. `going` are those rows, locked, and
-- `staying` maps roots to their reasons. If one root's family is too large, it is not `whole`, and with `p_may_split` its
-- deepest rows go.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.plan_family(
    r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[], p_walk text,
    p_roots knowledge_lifecycle.relative[], p_budget integer, p_may_split boolean,
    OUT family knowledge_lifecycle.relative[], OUT going text[], OUT staying jsonb, OUT whole boolean)
LANGUAGE plpgsql AS $$
DECLARE
    c_ties_per_row CONSTANT integer := 4;
    v_locked text[] := ARRAY(SELECT members_of(p_roots));
    v_busy text[] := '{}';
    v_unlocked text[];
    v_limit integer;
    v_staying jsonb;
BEGIN
    staying := '{}';
    WHILE p_roots <> '{}' LOOP
        v_limit := CASE WHEN cardinality(p_roots) > 1 THEN c_ties_per_row * p_budget END;
        EXECUTE p_walk INTO family USING p_roots, p_items, v_limit, p_budget + 1;
        going := ARRAY(SELECT members_of(family));
        whole := cardinality(going) <= p_budget AND cardinality(family) IS DISTINCT FROM v_limit;
        IF NOT whole AND cardinality(p_roots) > 1 THEN
            p_roots := p_roots[:cardinality(p_roots) / 2];
            CONTINUE;
        END IF;

        PERFORM ask_about_children(family, p_items);
        v_staying := coalesce(staying_roots(family, v_busy, whole), reclaimed_roots(r, p_items, p_roots));
        IF v_staying IS NULL AND NOT whole THEN
            going := CASE WHEN p_may_split THEN first_to_go(family, p_budget) ELSE '{}' END;
            -- Its rows refer to each other, and are too many for one statement.
            v_staying := CASE WHEN p_may_split AND going = '{}' THEN jsonb_build_object((p_roots[1]).node, 'row_referenced') END;
        END IF;
        IF v_staying IS NOT NULL THEN
            -- The members of a root that stays may be keeping those of another.
            staying := staying || v_staying;
            p_roots := ARRAY(SELECT f FROM unnest(p_roots) f WHERE NOT v_staying ? f.node);
            CONTINUE;
        END IF;

        -- A link that was committed before we got a lock shows only in a new snapshot.
        v_unlocked := ARRAY(SELECT unnest(going) EXCEPT SELECT unnest(v_locked));
        IF v_unlocked = '{}' THEN
            RETURN;
        END IF;
        v_locked := v_locked || ARRAY(SELECT lock_members(family, v_unlocked));
        v_busy := ARRAY(SELECT unnest(v_busy || v_unlocked) EXCEPT SELECT unnest(v_locked));
    END LOOP;
    SELECT '{}', true INTO going, whole;
END $$;

-- Whether `t` is sure to stay, for a link of its own or for a child, as an expression.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.kept_sql(r knowledge_lifecycle.model_rules)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN walk IS NULL THEN r.linked
        ELSE format('CASE WHEN %s THEN true ELSE is_kept_by_a_child(%L, %L, t.tableoid, t.ctid) END', r.linked, walk, r.target) END
    FROM knowledge_lifecycle.walk_sql(r.target) walk
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_kept_by_a_child(p_walk text, p_table text, p_relation oid, p_tuple tid)
RETURNS boolean LANGUAGE plpgsql STABLE COST 10000 AS $$
DECLARE
    v_root relative := as_root(1, p_table, p_relation, p_tuple);
    v_family relative[];
BEGIN
    EXECUTE p_walk INTO v_family USING ARRAY[v_root], '{}'::captured_items[], NULL::integer, 1;
    RETURN (staying_roots(v_family, '{}', true) ->> v_root.node = 'linked') IS TRUE;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.as_root(p_place integer, p_table text, p_relation oid, p_tuple tid)
RETURNS knowledge_lifecycle.relative LANGUAGE sql STABLE AS $$
    SELECT (p_place, knowledge_lifecycle.node_of(p_relation, p_tuple), p_relation, p_tuple, NULL, 'root', p_table, NULL, NULL, NULL
        )::knowledge_lifecycle.relative
$$;
