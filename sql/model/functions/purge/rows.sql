-- One transaction's share of a `rows` rule. The rule's pieces of SQL speak of `i`, an item, and `t`, a target row.

-- What a scan has said of `t` for an item, as an expression. A row without a key cannot be mentioned.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.answer_sql(r knowledge_lifecycle.model_rules, p_hash text, p_item text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN r.mentions IS NULL THEN '''free''' ELSE format(
        'CASE WHEN %1$s IS NULL THEN ''free'' ELSE coalesce((
            SELECT CASE q.mentioned WHEN true THEN ''mentioned'' WHEN false THEN ''free'' ELSE ''asked'' END
            FROM mention_questions q WHERE (q.event, q.number, q.key_hash) = (%3$s.event, %3$s.number, %2$s)), ''unasked'') END',
        r.key, p_hash, p_item) END
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.answer_sql(r knowledge_lifecycle.model_rules)
RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT knowledge_lifecycle.answer_sql(r, r.key_hash, 'i') $$;

-- Why `t` must wait although it is free, as an expression: it can belong to another tenant than the item does,
-- or have lost a link a short while ago.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.barrier_sql(r knowledge_lifecycle.model_rules)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('coalesce(%s)', concat_ws(', ',
        CASE WHEN knowledge_lifecycle.has_stops() THEN 'tenant_barrier(' || r.tenant || ')' END,
        CASE WHEN knowledge_lifecycle.may_hold_back() THEN r.lost_link END, 'NULL::text'))
$$;

-- Whether `i` must leave its rows, as an expression: a live row owns them, or an item that is held back claims them.
-- The statement has all its items as $1, so that each value is looked up once. Those items are not held back themselves.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.owned_sql(r knowledge_lifecycle.model_rules)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN knowledge_lifecycle.may_hold_back() THEN format(
        '(%s OR i.key IN (SELECT * FROM held_back_keys($1, %L)))', r.owned, r.claim) ELSE r.owned END
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.held_back_keys(p_items knowledge_lifecycle.captured_items[], p_claim text)
RETURNS SETOF uuid LANGUAGE plpgsql STABLE ROWS 10 AS $$
BEGIN
    RETURN QUERY
    SELECT unnest(other.keys) FROM (
        SELECT c.event, c.rule, array_agg(DISTINCT c.key) FROM captured_items c
        WHERE c.key = ANY (ARRAY(SELECT i.key FROM unnest(p_items) i))
            AND (c.event, c.rule) NOT IN (SELECT i.event, i.rule FROM unnest(p_items) i WHERE i.event IS NOT NULL)
        GROUP BY c.event, c.rule OFFSET 0) other (event, rule, keys)
    WHERE is_held_back(other.event, other.rule);
    RETURN QUERY SELECT * FROM untaken_keys(p_claim);
END $$;

-- Locks up to `p_limit` rows that are free to go, of the items from the place `p_first` on. `p_except` has nodes for keys.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.lock_rows(
    r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[], p_first integer, p_limit integer, p_except jsonb)
RETURNS TABLE (place integer, relation oid, tuple tid) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT i.ordinality::integer, t.* FROM (
            SELECT * FROM unnest($1) WITH ORDINALITY i WHERE i.ordinality >= $2 AND NOT %s OFFSET 0
        ) i, LATERAL (
            SELECT t.tableoid, t.ctid FROM %s t
            WHERE %s AND NOT %s AND %s = ''free'' AND %s IS NULL AND ($4 = ''{}'' OR NOT $4 ? node_of(t.tableoid, t.ctid))
            FOR UPDATE OF t SKIP LOCKED) t
        LIMIT $3',
        owned_sql(r), r.target, r.matches, r.linked, answer_sql(r), barrier_sql(r))
    USING p_items, p_first, p_limit, p_except;
END $$;

-- Deletes up to `p_limit` rows, of the items from the place `p_first` on. For each item's place, it gives how many
-- rows were locked and how many of those went, with their subjects if their table is declared.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_rows(
    r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[], p_first integer, p_limit integer)
RETURNS TABLE (place integer, locked integer, deleted integer, subjects uuid[]) LANGUAGE plpgsql AS $$
DECLARE
    v_places integer[];
    v_relations oid[];
    v_rows tid[];
BEGIN
    SELECT array_agg(l.place), array_agg(l.relation), array_agg(l.tuple) INTO v_places, v_relations, v_rows
    FROM lock_rows(r, p_items, p_first, p_limit, '{}') l;
    IF v_rows IS NULL THEN
        RETURN;
    END IF;

    -- A link that was committed before we got the lock shows only in a new snapshot, and a cascade would remove it.
    RETURN QUERY EXECUTE format(
        'WITH gone AS (
            DELETE FROM %s t USING (
                SELECT min(l.place), l.relation, l.row FROM unnest($2, $3, $4) l (place, relation, row)
                WHERE l.place IN (SELECT i.ordinality + $5 - 1 FROM unnest($1) WITH ORDINALITY i WHERE NOT %s OFFSET 0)
                GROUP BY l.relation, l.row) l (place, relation, row)
            WHERE t.ctid = l.row AND t.tableoid = l.relation AND NOT %s
            RETURNING l.place, %s AS subject, %s AS claims
        ), claimed AS (
            INSERT INTO cleanup_proofs (requested_at, claimed_at, rows, object, erased, kind, cause, organization, children)
            SELECT now(), now(), count(*), claim, false, ''side_effects'', ''chain'', '''', array_agg(gone.subject)
            FROM gone, unnest(gone.claims) claim
            WHERE EXISTS (SELECT FROM captured_items c WHERE c.key = claim OFFSET 0) OR EXISTS (SELECT FROM captures c WHERE c.cause <> ''chain'')
            GROUP BY claim)
        SELECT c.place, count(*) FILTER (WHERE NOT c.gone)::integer, count(*) FILTER (WHERE c.gone)::integer,
            array_agg(c.subject) FILTER (WHERE c.subject IS NOT NULL)
        FROM (SELECT unnest($2), false, NULL::uuid UNION ALL SELECT gone.place, true, gone.subject FROM gone) c (place, gone, subject)
        GROUP BY c.place',
        r.target, owned_sql(r), r.linked, coalesce(subject_sql(r.target), 'NULL::uuid'), other_claims_sql(r))
    USING p_items[p_first:(SELECT max(n) FROM unnest(v_places) n)], v_places, v_relations, v_rows, p_first;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.no_deletion(p_items integer)
RETURNS knowledge_lifecycle.deletion LANGUAGE sql IMMUTABLE AS $$
    SELECT array_fill(0, ARRAY[p_items]), array_fill(0, ARRAY[p_items]), array_fill('{}'::text, ARRAY[p_items]), '{}'::integer[], 1, '{}'::jsonb
$$;

-- Slices start small, because the application's triggers and cascades can make a row cost anything. But rows that refer to
-- each other can only go in one statement.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.first_slice(r knowledge_lifecycle.model_rules, p_budget integer)
RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE WHEN EXISTS (
        SELECT FROM pg_constraint k WHERE k.conrelid = to_regclass(r.target) AND k.confrelid = k.conrelid AND k.confdeltype IN ('a', 'r'))
    THEN p_budget ELSE 250 END;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_slices(
    r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[], p_budget integer, p_until timestamptz)
RETURNS knowledge_lifecycle.deletion LANGUAGE plpgsql AS $$
DECLARE
    d deletion := no_deletion(cardinality(p_items));
    v_deleted integer[] := d.deleted;
    v_subjects text[] := d.subjects;
    v_limit integer := first_slice(r, p_budget);
    v_locked integer;
    v_slice record;
BEGIN
    WHILE d.first <= cardinality(p_items) AND p_budget > 0 LOOP
        v_limit := least(v_limit, p_budget);
        v_locked := 0;
        FOR v_slice IN SELECT * FROM delete_rows(r, p_items, d.first, v_limit) ORDER BY place LOOP
            v_deleted[v_slice.place] := v_deleted[v_slice.place] + v_slice.deleted;
            IF v_slice.subjects IS NOT NULL THEN
                v_subjects[v_slice.place] := v_subjects[v_slice.place]::uuid[] || v_slice.subjects;
            END IF;
            v_locked := v_locked + v_slice.locked;
            d.first := v_slice.place + (v_slice.deleted = 0)::integer;
            IF v_slice.deleted < v_slice.locked THEN
                d.refused := d.refused || v_slice.place;
            END IF;
        END LOOP;
        IF v_locked < v_limit THEN
            d.first := cardinality(p_items) + 1;
        END IF;
        p_budget := p_budget - v_locked;
        v_limit := v_limit * 4;
        EXIT WHEN clock_timestamp() > p_until;
    END LOOP;
    d.deleted := v_deleted;
    d.subjects := v_subjects;
    RETURN d;
END $$;

-- What is left of each item's rows. `state` is NULL if all of them are to stay. `p_staying` is that of a deletion.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.rows_left(
    r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[], p_staying jsonb)
RETURNS TABLE (place integer, state text, counts jsonb, outcome text) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT i.ordinality::integer, s.state, jsonb_build_object(
            ''still_owned'', i.owned::integer, ''rows_linked'', s.linked, ''rows_mentioned'', s.mentioned),
            CASE WHEN i.owned THEN ''still_owned'' WHEN s.mentioned > 0 THEN ''mentioned'' WHEN s.linked > 0 THEN ''linked''
                ELSE ''rows_gone'' END
        FROM (SELECT i.*, %s AS owned FROM unnest($1) WITH ORDINALITY i OFFSET 0) i, LATERAL (
            SELECT CASE WHEN bool_or(t.standing IN (''unasked'', ''more'')) THEN ''more''
                    WHEN bool_or(t.standing = ''free'') THEN ''row_busy''
                    WHEN bool_or(t.standing = ''asked'') THEN ''awaiting_scan''
                    ELSE coalesce(max(t.standing) FILTER (WHERE t.standing NOT IN (''linked'', ''mentioned'', ''row_referenced'')),
                        max(t.standing) FILTER (WHERE t.standing = ''row_referenced'')) END,
                count(*) FILTER (WHERE t.standing = ''linked''), count(*) FILTER (WHERE t.standing = ''mentioned'')
            FROM (
                SELECT CASE WHEN %s THEN ''linked'' ELSE coalesce(%s, $2 ->> node_of(t.tableoid, t.ctid), %s) END
                FROM %s t WHERE NOT i.owned AND %s OFFSET 0
            ) t (standing)) s (state, linked, mentioned)',
        owned_sql(r), r.linked, barrier_sql(r), answer_sql(r), r.target, r.matches)
    USING p_items, p_staying;
END $$;

-- Each item's state is NULL if it is done. `p_is_first` says that the transaction has deleted nothing yet.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.purge_rows(
    r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[], p_budget integer, p_until timestamptz,
    p_is_first boolean)
RETURNS knowledge_lifecycle.item_result[] LANGUAGE plpgsql AS $$
DECLARE
    v_results item_result[] := coalesce(purge_leaves(r, p_items, p_budget), purge_with_locks(r, p_items, p_budget, p_until, p_is_first));
BEGIN
    -- The statements above keep the tables locked. A TRUNCATE that came just before them has left its event by now, and
    -- a foreign key shows in the catalog.
    IF awaits_approval(r) OR needs_review(r.id) OR NOT review_is_current() THEN
        RAISE serialization_failure;
    END IF;
    RETURN v_results;
END $$;

-- The results also have the subjects that each item's proof must follow.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.purge_with_locks(
    r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[], p_budget integer, p_until timestamptz,
    p_is_first boolean)
RETURNS knowledge_lifecycle.item_result[] LANGUAGE plpgsql AS $$
DECLARE
    v_walk text := walk_sql(r.target);
    d deletion;
    v_side_effects uuid;
BEGIN
    IF r.mentions IS NOT NULL OR v_walk IS NOT NULL THEN
        PERFORM expire_answers(p_items);
    END IF;
    IF r.mentions IS NOT NULL THEN
        PERFORM ask_about_mentions(r, p_items, p_budget);
    END IF;
    d := CASE WHEN v_walk IS NULL THEN delete_slices(r, p_items, p_budget, p_until)
        ELSE delete_families(r, p_items, v_walk, p_budget, p_until, p_is_first) END;
    v_side_effects := gather_side_effects(ARRAY(SELECT unnest(subjects::uuid[]) FROM unnest(d.subjects) subjects), p_items);

    RETURN ARRAY(
        WITH left_over AS MATERIALIZED (SELECT * FROM rows_left(r, p_items[:d.first - 1], d.staying)), spared AS (
            SELECT jsonb_object_agg(s.key, subjects_left(r, s.item)::text) AS subjects FROM (
                SELECT DISTINCT ON (i.key) i.key, p_items[l.place] AS item
                FROM left_over l, LATERAL (SELECT (p_items[l.place]).key) i
                WHERE l.state IS NULL AND l.outcome <> 'rows_gone' AND i.key IS NOT NULL) s)
        SELECT (i.event, i.number,
            CASE WHEN l.place IS NULL THEN 'more'
                -- We had its rows locked, and a trigger or rule of the application's kept them.
                WHEN l.state = 'row_busy' AND l.place = ANY (d.refused) THEN 'statement_failed'
                ELSE l.state END,
            CASE WHEN l.state IS NULL AND l.place IS NOT NULL THEN l.counts ELSE '{}' END
                || jsonb_build_object('rows_deleted', d.deleted[i.ordinality], 'ahead', d.ahead[i.ordinality]),
            d.subjects[i.ordinality]::uuid[]
                || CASE WHEN d.deleted[i.ordinality] > 0 AND v_side_effects IS NOT NULL THEN ARRAY[v_side_effects] END
                || CASE WHEN l.state IS NULL AND l.outcome <> 'rows_gone' THEN ((SELECT s.subjects FROM spared s) ->> i.key::text)::uuid[] END,
            CASE WHEN l.state IS NULL THEN l.outcome END,
            i.rule, i.key, i.subject, i.rendered, NULL)::item_result
        FROM unnest(p_items) WITH ORDINALITY i LEFT JOIN left_over l ON l.place = i.ordinality);
END $$;
