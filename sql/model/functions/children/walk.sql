-- Finds the family of the rows that a rule deletes: their children at any depth, and whatever refers to one of those.
-- Each step of the walk is a query that leads from `f`, a member, to some relatives. `p` is that member's row.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.node_of(p_relation oid, p_tuple tid)
RETURNS text LANGUAGE sql STABLE AS $$ SELECT p_relation::text || p_tuple::text $$;

-- The relations whose rows a foreign key binds. It does not reach inheritance children.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.bound_relations(p_relation oid)
RETURNS oid[] LANGUAGE sql STABLE AS $$
    SELECT p_relation || ARRAY(SELECT p.relid::oid FROM pg_partition_tree(p_relation) p)
$$;

-- The foreign keys to a table, from tables that we may work on. PostgreSQL alone looks after the others. `refers` says that
-- `t` refers to `p`, and `pairs` maps the columns of `t` to those of `p`.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.keys_to(p_table text)
RETURNS TABLE (child text, action "char", refers text, pairs jsonb) LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_relations oid[] := to_regclass(p_table)::oid || ARRAY(SELECT parts_of(to_regclass(p_table)));
BEGIN
    RETURN QUERY
    SELECT format('%s.%I', c.relnamespace::regnamespace, c.relname) COLLATE "default", k.confdeltype,
        format('f.relation = ANY (%L::oid[]) AND t.tableoid = ANY (%L::oid[]) AND %s',
            bound_relations(k.confrelid), bound_relations(k.conrelid), columns.equal) COLLATE "default", columns.pairs
    FROM pg_constraint k,
        LATERAL (SELECT * FROM pg_class c WHERE c.oid = coalesce(pg_partition_root(k.conrelid), k.conrelid) OFFSET 0) c,
        LATERAL (
            SELECT string_agg(format('p.%I%s OPERATOR(%s.%s) t.%I', theirs.attname,
                    CASE WHEN theirs.attcollation <> own.attcollation THEN ' COLLATE ' || nullif(theirs.attcollation, 0)::regcollation END,
                    o.oprnamespace::regnamespace, o.oprname, own.attname), ' AND '),
                jsonb_object_agg(own.attname, theirs.attname)
            FROM unnest(k.conkey, k.confkey, k.conpfeqop) pair (own, theirs, operator)
            JOIN pg_attribute own ON own.attrelid = k.conrelid AND own.attnum = pair.own
            JOIN pg_attribute theirs ON theirs.attrelid = k.confrelid AND theirs.attnum = pair.theirs
            JOIN pg_operator o ON o.oid = pair.operator) columns (equal, pairs)
    WHERE k.contype = 'f' AND k.conparentid = 0 AND k.confrelid = ANY (v_relations)
        AND can_read_rows(c.oid) AND has_table_privilege(c.oid, 'UPDATE') AND has_table_privilege(c.oid, 'DELETE')
        AND NOT row_security_active(c.oid);
END $$;

-- The foreign keys to each table that can have members, with the parent's rules whose rows go first because of them.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.family_keys(p_table text)
RETURNS TABLE (parent text, child text, action "char", refers text, pairs jsonb, rules text[]) LANGUAGE sql STABLE AS $$
    WITH RECURSIVE reached (parent, child, action, refers, pairs, rules) AS (
        SELECT NULL::text, p_table, 'c'::"char", NULL::text, NULL::jsonb, '{}'::text[]
        UNION
        SELECT above.child, k.*, ARRAY(
            SELECT c.id FROM knowledge_lifecycle.model_rules c
            WHERE c.source = above.child AND c.target = k.child AND c.renders IS NOT NULL AND k.action <> 'c' ORDER BY c.id)
        FROM reached above, knowledge_lifecycle.keys_to(above.child) k WHERE above.action = 'c' OR above.rules <> '{}')
    SELECT * FROM reached WHERE reached.parent IS NOT NULL
$$;

-- A step that goes on from the members of one table.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.step_sql(p_parent text, p_relatives text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT format(
        'SELECT s.* FROM (SELECT * FROM %1$s t WHERE f.member_of = %1$L AND t.ctid = f.tuple AND t.tableoid = f.relation OFFSET 0) p,
            LATERAL (%2$s) s', p_parent, p_relatives)
$$;

-- The rows that refer to `p` by one foreign key. One is enough of a table that has no members. A trigger of the
-- application's may remove such rows in time, so with one they are not known to be in the way.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.referrers_sql(p_parent text, p_child text, p_refers text, p_cascades boolean, p_all boolean)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('SELECT t.tableoid, t.ctid, f.node, %L::text, %L::text, NULL::text, %L::text, NULL::text FROM %s t WHERE %s LIMIT %s',
        CASE WHEN p_cascades THEN 'cascade' ELSE 'key' END, CASE WHEN p_cascades THEN p_child END,
        CASE WHEN NOT p_cascades AND NOT EXISTS (
            SELECT FROM pg_trigger g WHERE g.tgrelid = to_regclass(p_parent) AND NOT g.tgisinternal AND NOT g.tgname ^@ 'reconciler_')
        THEN 'row_referenced' END,
        p_child, p_refers, CASE WHEN p_all THEN 'ALL' ELSE '1' END)
$$;

-- Why the child `t` must stay, apart from its owners and links, as an expression.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.child_standing_sql(c knowledge_lifecycle.model_rules)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('coalesce(%s)', concat_ws(', ',
        format('(SELECT CASE WHEN needs_review(u.id) THEN ''needs_review'' WHEN awaits_approval(u) THEN ''awaiting_approval'' END
            FROM model_rules u WHERE u.id = %L)', c.id),
        'CASE WHEN i.claimed THEN ''linked'' END', knowledge_lifecycle.barrier_sql(c),
        CASE WHEN c.mentions IS NOT NULL THEN format('nullif(%s, ''free'')', knowledge_lifecycle.answer_sql(
            c, format('child_question(%L, %s)', c.id, c.key), '(($2)[f.place])')) END))
$$;

-- The children of `p` under the rule `c`, with the rows that link them, and those other than `p` that own them.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.children_sql(
    c knowledge_lifecycle.model_rules, p_refers text, p_members text[], p_limit text)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_keeper CONSTANT text := 'SELECT k.*, %s, ''keeper'', NULL, NULL, ''linked'', NULL FROM (%s) k (relation, tuple)';
    v_claimed text := CASE WHEN may_hold_back() THEN format(
        'EXISTS (SELECT FROM captured_items o WHERE o.key = item_key(%1$L, i.rendered) AND is_held_back(o.event, o.rule) OFFSET 0)
        OR item_key(%1$L, i.rendered) IN (SELECT * FROM untaken_keys(%1$L))',
        c.claim) ELSE 'false' END;
    v_items text := format('SELECT i.rendered, %s AS claimed FROM (SELECT p.*) t, LATERAL (%s) i (rendered) OFFSET 0', v_claimed, c.renders);
    v_rows text := format('FROM %s t WHERE %s AND (%s)', c.target, c.matches, p_refers);
    v_child text := format('SELECT t.tableoid, t.ctid, f.node, ''child''::text, %L::text, %L::text, %s COLLATE "default", (%s)::text COLLATE "default"',
        c.target, c.id, child_standing_sql(c), coalesce(c.key, 'NULL'));
    v_links text := format(c_keeper, 'node_of(t.tableoid, t.ctid)', c.links) || CASE WHEN c.guards && p_members THEN '' ELSE ' LIMIT 1' END;
BEGIN
    RETURN format(
        'SELECT s.* FROM (%s) i, LATERAL (
            (SELECT s.* FROM (SELECT t.*, t.tableoid, t.ctid %s LIMIT %s) t, LATERAL (%s) s)
            UNION ALL %s WHERE (k.relation, k.tuple) <> (f.relation, f.tuple) AND EXISTS (SELECT %2$s OFFSET 0)) s',
        v_items, v_rows, p_limit, v_child || CASE WHEN c.links IS NULL THEN '' ELSE format(' UNION ALL (%s)', v_links) END,
        format(c_keeper, 'f.node', c.owners));
END $$;

-- The query for the family of the roots $1, of the items $2, or NULL if no row of this table can have children that go
-- first. It gives at most $3 relatives. Of children that are all alike, it takes at most $4 for each parent.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.walk_sql(p_table text)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_steps text;
BEGIN
    IF NOT EXISTS (SELECT FROM family_keys(p_table) k WHERE k.rules <> '{}') THEN
        RETURN NULL;
    END IF;
    WITH keys AS MATERIALIZED (
        -- A rule that compares no more than the key's own columns finds all the rows that refer to their parent.
        SELECT k.*, EXISTS (SELECT FROM model_rules c WHERE c.id = ANY (k.rules) AND c.pairs <@ k.pairs) AS covered FROM family_keys(p_table) k
    ), members (tables) AS (
        SELECT p_table || ARRAY(SELECT k.child FROM keys k WHERE k.action = 'c' OR k.rules <> '{}')
    ), plain AS (
        -- Nothing depends on which of these rows are members, and none can have a reason of its own to stay.
        SELECT k.child FROM keys k GROUP BY k.child
        HAVING count(*) = 1 AND bool_and(k.covered AND cardinality(k.rules) = 1) AND k.child NOT IN (SELECT o.parent FROM keys o)
            AND NOT EXISTS (
                SELECT FROM model_rules c WHERE c.target = k.child AND (c.guards <> '{}' OR c.tenant IS NOT NULL AND has_stops())
                    OR k.child = ANY (c.guards) OR c.source = k.child AND c.target IN (SELECT o.child FROM keys o)))
    SELECT string_agg(step_sql(s.parent, s.relatives), ' UNION ALL ') INTO v_steps FROM (
        SELECT c.source, children_sql(c, ties.refers, m.tables, CASE WHEN c.target IN (TABLE plain) THEN '$4' ELSE 'ALL' END)
        FROM members m, (SELECT id, string_agg(k.refers, ' OR ') FROM keys k, unnest(k.rules) id GROUP BY id) ties (id, refers)
        JOIN model_rules c ON c.id = ties.id
        UNION ALL
        SELECT k.parent, referrers_sql(k.parent, k.child, k.refers, k.action = 'c', k.child = ANY (m.tables))
        FROM members m, keys k WHERE k.action IN ('a', 'r', 'c') AND NOT k.covered) s (parent, relatives);
    RETURN format(
        'WITH RECURSIVE family AS (
            SELECT * FROM unnest($1)
            UNION
            SELECT f.place, node_of(s.relation, s.tuple), s.* FROM family f, LATERAL (%s OFFSET 0) s (relation, tuple)
            WHERE f.member_of IS NOT NULL)
        SELECT ARRAY(SELECT ROW(f.*)::relative FROM family f LIMIT $3)', v_steps);
END $$;
