-- Leaves a question for the next scan about each row that the items would delete. An answer that is over a minute old
-- is not acted on, so the question is put again.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.ask_about_mentions(
    r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[], p_limit integer)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM mention_questions q USING unnest(p_items) i
    WHERE q.event = i.event AND q.number = i.number
        AND NOT q.mentioned AND q.answered_at < clock_timestamp() - interval '1 minute';
    EXECUTE format(
        'INSERT INTO mention_questions (event, number, rule, key, key_hash)
        SELECT i.event, i.number, i.rule, t.key, md5(t.key)::uuid
        FROM (SELECT * FROM unnest($1) i WHERE NOT %s OFFSET 0) i, LATERAL (
            SELECT %s FROM %s t WHERE %s AND NOT %s AND %s = ''unasked'' OFFSET 0) t (key)
        LIMIT $2 ON CONFLICT DO NOTHING',
        owned_sql(r), r.key, r.target, r.matches, r.linked, answer_sql(r))
    USING p_items, p_limit;
END $$;

-- Writes down what a scan found, and calls back the events that have waited for it.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.answer_questions(p_questions bigint[], p_mentioned text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_events uuid[];
BEGIN
    WITH answered AS (
        UPDATE mention_questions q SET mentioned = q.key IN (SELECT unnest(p_mentioned)), answered_at = clock_timestamp()
        WHERE q.id = ANY (p_questions) RETURNING q.event)
    SELECT array_agg(DISTINCT a.event) INTO v_events FROM answered a;
    UPDATE cleanup_events e SET status = 'pending', next_retry_at = NULL, updated_at = clock_timestamp()
    WHERE e.id = ANY (ARRAY(
        SELECT e.id FROM cleanup_events e WHERE e.id = ANY (v_events) AND e.status = 'retry_scheduled' FOR UPDATE SKIP LOCKED));
END $$;

-- Checks remembered rows against the whole rule. One that has lost its last mention becomes a new delete.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.review_remembered(
    r knowledge_lifecycle.model_rules, p_rows knowledge_lifecycle.remembered[], p_mentioned text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_seed text := gen_random_uuid();
    v_ownerless uuid[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(i.key_hash) FROM unnest($1) i
        WHERE i.rule = $2 AND NOT %s AND EXISTS (SELECT FROM %s t WHERE %s AND (%s AND NOT %s) IS TRUE OFFSET 0)',
        r.owned, r.target, coalesce(r.has_key, 'true'), r.matches, r.linked)
    INTO v_ownerless USING p_rows, r.id;

    -- No rule will come back for rows that the application has deleted itself, and proofs are waiting for them.
    EXECUTE format(
        'INSERT INTO cleanup_proofs (requested_at, claimed_at, object, erased, kind, cause, organization, outcome)
        SELECT DISTINCT now(), now(), item_key($3, i.rendered), false, ''row'', ''last_mention'', '''', ''rows_gone''
        FROM unnest($1) i WHERE i.rule = $2 AND NOT EXISTS (SELECT FROM %s t WHERE %s OFFSET 0)',
        r.target, r.matches)
    USING p_rows, r.id, r.claim;

    WITH reviewed AS (
        SELECT i.key_hash, i.key_hash IN (SELECT unnest(v_ownerless)) AS ownerless,
            i.key IN (SELECT unnest(p_mentioned)) AS mentioned
        FROM unnest(p_rows) i WHERE i.rule = r.id
    ), kept AS (
        UPDATE remembered m SET checked_at = clock_timestamp() FROM reviewed v
        WHERE m.rule = r.id AND m.key_hash = v.key_hash AND v.ownerless AND v.mentioned
    ), forgotten AS (
        DELETE FROM remembered m USING reviewed v
        WHERE m.rule = r.id AND m.key_hash = v.key_hash AND NOT (v.ownerless AND v.mentioned)
        RETURNING m.tenant, m.rendered, v.ownerless
    ), released AS (
        SELECT md5(v_seed || f.tenant)::uuid AS event, f.tenant, f.rendered, count(*) AS rows
        FROM forgotten f WHERE f.ownerless GROUP BY f.tenant, f.rendered
    ), items AS (
        INSERT INTO captured_items (event, number, rule, rendered, key)
        SELECT d.event, row_number() OVER (), r.id, d.rendered, item_key(r.claim, d.rendered) FROM released d)
    INSERT INTO cleanup_events (id, organization_id, source, rows, items, cause)
    SELECT d.event, d.tenant, r.source, sum(d.rows), count(*), 'last_mention' FROM released d GROUP BY d.event, d.tenant;
END $$;
