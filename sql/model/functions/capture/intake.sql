-- Turns what the triggers have appended into events and items, many captures at a time.

-- The relations that a table's `intake` queries read, from the captures $1, which all have these fields. A field that
-- they lack reads as NULL, so a capture from before a change of the model is rendered by the rules that it can serve.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.captured_rows_sql(t knowledge_lifecycle.model_tables, p_fields text[])
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT string_agg(format(
        '%s AS (SELECT c.statement::text, c.ordinality AS capture, u.* FROM unnest($1) WITH ORDINALITY c, ROWS FROM (%s) WITH ORDINALITY u (%s, row))',
        side.name, lists.unnested, lists.names), ', ')
    FROM (VALUES ('old_rows', 0), ('new_rows', cardinality(p_fields))) side (name, skipped), LATERAL (
        SELECT string_agg(format('unnest(c.cells[%1$L:%1$L])', side.skipped + (
                SELECT min(n) FROM generate_subscripts(p_fields, 1) n WHERE field = ANY (string_to_array(p_fields[n], ' ')))), ', '),
            string_agg('f' || field, ', ')
        FROM jsonb_array_elements_text(t.intake -> 'fields') field) lists (unnested, names)
$$;

-- The captures in groups that one query can read, each with its WITH clause and that query. `p_part` is 'items' or 'losses'.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.intake_queries(p_captures knowledge_lifecycle.captures[], p_part text)
RETURNS TABLE (name text, captures knowledge_lifecycle.captures[], relations text, query text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT t.name, g.captures, captured_rows_sql(t, g.fields), q.text FROM (
        SELECT c.source, c.erases, c.fields, array_agg(c ORDER BY c.at) AS captures FROM unnest(p_captures) c GROUP BY 1, 2, 3) g
    JOIN model_tables t ON t.identity = g.source,
        jsonb_extract_path_text(t.intake, p_part, CASE WHEN g.erases THEN 'delete' ELSE 'update' END) q (text)
    WHERE q.text IS NOT NULL;
END $$;

-- Writes the events and items of captures that the caller has removed, and returns the events.
--
-- A statement has one event for each tenant, which is not due while more of its pages are `p_left`. When there are many
-- small statements, those of one second share their events, and these count from the last of them. An event's items are
-- numbered on from those of its earlier pages.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.write_events(p_captures knowledge_lifecycle.captures[], p_left uuid[])
RETURNS SETOF uuid LANGUAGE plpgsql AS $$
DECLARE
    c_many CONSTANT integer := 32;
    c_write CONSTANT text := $write$
        WITH %s, released AS (%s), taken AS MATERIALIZED (
            SELECT c.ordinality AS capture, c.at, c.actor, c.cause, c.erases, c.statement = ANY ($4) AS partial,
                CASE WHEN shares THEN concat_ws(' ', $3, c.actor, c.cause, floor(extract(epoch FROM c.at))) ELSE c.statement::text END AS seed
            FROM unnest($1) WITH ORDINALITY c,
                LATERAL (SELECT $3 IS NOT NULL AND c.page = 0 AND c.rows <= 100 AND c.cause <> 'truncate') s (shares)
        ), placed AS MATERIALIZED (
            SELECT md5(c.seed || r.tenant)::uuid AS event, (r.capture << 20) + r.row AS line, r.*, c.at, c.actor, c.cause, c.erases, c.partial
            FROM released r JOIN taken c USING (capture)
            -- An item that only keeps is of no use unless it is held back.
            WHERE r.owns OR c.cause = 'truncate' OR c.cause = 'statement' AND (SELECT may_hold_back())
        ), items AS (
            INSERT INTO captured_items (event, number, rule, rendered, key, subject, fields, only_keeps)
            SELECT p.event, p.nth + coalesce(max(CASE p.nth WHEN 1 THEN (
                    SELECT max(i.number) FROM captured_items i WHERE i.event = p.event) END) OVER (PARTITION BY p.event), 0),
                p.rule, p.rendered, item_key(p.claim, p.rendered), p.subject, p.fields, CASE WHEN NOT p.owns THEN 'not_owned' END
            FROM (SELECT p.*, row_number() OVER (PARTITION BY p.event ORDER BY p.line, p.place) AS nth FROM placed p) p)
        INSERT INTO cleanup_events AS e (
            id, organization_id, source, rows, items, actor, erases, early, revision, cause, created_at,
            needs_approval, status, safe_reason_code, next_retry_at)
        SELECT p.event, p.tenant, $2, count(DISTINCT p.line) FILTER (WHERE p.owns), count(*), p.actor, p.erases, bool_or(p.derived),
            (SELECT m.revision FROM declared_model m), p.cause, max(p.at), p.cause = 'truncate',
            CASE p.cause WHEN 'truncate' THEN 'retry_scheduled' ELSE 'pending' END,
            CASE p.cause WHEN 'truncate' THEN 'awaiting_approval' END,
            CASE WHEN p.cause = 'truncate' OR bool_or(p.partial) THEN timestamptz 'infinity' END
        FROM placed p GROUP BY p.event, p.tenant, p.actor, p.cause, p.erases
        ON CONFLICT (id) DO UPDATE SET rows = e.rows + excluded.rows, items = e.items + excluded.items,
            early = e.early OR excluded.early, created_at = greatest(e.created_at, excluded.created_at)
        RETURNING e.id $write$;
    g record;
BEGIN
    FOR g IN SELECT * FROM intake_queries(p_captures, 'items') LOOP
        RETURN QUERY EXECUTE format(c_write, g.relations, g.query)
        USING g.captures, g.name, CASE WHEN cardinality(g.captures) > c_many THEN gen_random_uuid() END, p_left;
    END LOOP;
END $$;

-- The links and mentions that these captures have lost. Our own deletes have had their grace period, and after a
-- TRUNCATE the rules that heed its table wait as a whole.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.losses_in(p_captures knowledge_lifecycle.captures[])
RETURNS TABLE (at timestamptz, tenant text, place text, key uuid, text text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    g record;
BEGIN
    FOR g IN SELECT * FROM intake_queries(p_captures, 'losses') LOOP
        RETURN QUERY EXECUTE format(
            'WITH %s SELECT c.began, l.tenant COLLATE "default", l.place, l.key, l.text COLLATE "default" FROM (%s) l (capture, tenant, place, key, text)
            JOIN (SELECT c.ordinality, c.cause, min(c.at) OVER (PARTITION BY c.statement) AS began FROM unnest($1) WITH ORDINALITY c) c
                ON c.ordinality = l.capture AND c.cause = ''statement''', g.relations, g.query)
        USING g.captures;
    END LOOP;
END $$;

-- Takes in as much as a short transaction can, small captures first, and returns whether there is more.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.take_in()
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, knowledge_lifecycle, pg_temp
SET lock_timeout = '5s' SET enable_seqscan = on SET jit = off SET work_mem = '32MB' AS $$
DECLARE
    c_captures CONSTANT integer := 5000;
    c_items CONSTANT integer := 16000;
    c_bytes CONSTANT integer := 16000000;
    c_lock CONSTANT bigint := 5425817195384459340;
    v_chosen tid[];
    v_more boolean;
    v_taken captures[];
    v_left uuid[] := '{}';
BEGIN
    IF NOT EXISTS (SELECT FROM captures) THEN
        RETURN false;
    END IF;
    -- One at a time, because the pages of a statement add to the same events.
    PERFORM pg_advisory_xact_lock(c_lock);
    SELECT array_agg(s.ctid) FILTER (WHERE s.fits), count(*) = c_captures OR bool_or(NOT s.fits) IS TRUE INTO v_chosen, v_more FROM (
        SELECT c.ctid, (sum(greatest(c.rows * greatest(t.rules, 2), listed_items(c.source, c.bytes))) OVER before >= c_items OR sum(c.bytes) OVER before >= c_bytes) IS NOT TRUE AS fits
        FROM (SELECT c.ctid, c.source, c.rows, c.at, pg_column_size(c.cells) AS bytes FROM captures c LIMIT c_captures) c
        LEFT JOIN (SELECT t.identity, count(*) FROM model_tables t JOIN model_rules r ON r.source = t.name GROUP BY 1) t (source, rules)
            USING (source)
        WINDOW before AS (ORDER BY c.rows > 100, c.at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) s;
    IF slice_long_lists(v_chosen) THEN
        RETURN true;
    END IF;
    WITH taken AS (DELETE FROM captures c WHERE c.ctid = ANY (v_chosen) RETURNING c AS capture)
    SELECT array_agg(t.capture) INTO v_taken FROM taken t;
    IF v_more THEN
        v_left := ARRAY(SELECT c.statement FROM captures c INTERSECT SELECT c.statement FROM unnest(v_taken) c);
    END IF;
    PERFORM write_events(v_taken, v_left);
    INSERT INTO lost_references (at, tenant, place, key, text) SELECT * FROM losses_in(v_taken) WHERE may_hold_back();
    -- A statement's last page need not have rows of each of its tenants.
    UPDATE cleanup_events e SET next_retry_at = NULL WHERE e.id = ANY (ARRAY(
        SELECT e.id FROM cleanup_events e
        WHERE is_queued(e) AND e.event_type = 'rows.purge' AND (e.safe_metadata ? 'claim_alone') = false AND due_at(e) = 'infinity'
            AND e.status = 'pending' AND EXISTS (SELECT FROM unnest(v_taken) c WHERE c.page > 0 OR c.rows > 100)
            AND NOT EXISTS (SELECT FROM captures c WHERE md5(c.statement || e.organization_id)::uuid = e.id)));
    RETURN v_more;
END $$;

-- `blocks` says that no event may be worked on before the rest is taken in, since that could hold it back.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_take_in(OUT more boolean, OUT blocks boolean)
LANGUAGE plpgsql AS $$
BEGIN
    more := take_in();
    blocks := more AND (may_hold_back() OR EXISTS (SELECT FROM cleanup_policy p WHERE p.brake IS NOT NULL));
END $$;

-- For the commands that show events, so that they show them while no daemon runs too.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.take_in_for_reader()
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_until timestamptz := clock_timestamp() + interval '2 s';
BEGIN
    IF current_setting('transaction_read_only') = 'off' AND current_setting('transaction_isolation') = 'read committed' THEN
        WHILE take_in() AND clock_timestamp() < v_until LOOP
        END LOOP;
    END IF;
EXCEPTION WHEN lock_not_available THEN
END $$;

-- Takes in what our own deletes have made the triggers capture, and returns its events. Nobody else can see that yet.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.take_in_chain(p_causes knowledge_lifecycle.captured_items[])
RETURNS uuid[] LANGUAGE plpgsql SET enable_seqscan = on AS $$
DECLARE
    v_taken captures[];
    v_events uuid[];
BEGIN
    IF current_setting('knowledge_lifecycle.chained', true) IS DISTINCT FROM 'on' THEN
        RETURN '{}';
    END IF;
    PERFORM set_config('knowledge_lifecycle.chained', '', true);
    WITH taken AS (DELETE FROM captures c WHERE c.cause = 'chain' RETURNING c AS capture)
    SELECT array_agg(t.capture) INTO v_taken FROM taken t;
    v_events := ARRAY(SELECT write_events(v_taken, '{}'));
    PERFORM pass_on_tenants(p_causes, v_events);
    IF has_table_grace() THEN
        PERFORM continue_grace(v_taken, v_events, time_waited(p_causes));
    END IF;
    RETURN v_events;
END $$;
