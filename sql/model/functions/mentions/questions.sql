-- An answer that is over a minute old is not acted on, so the question is put again.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.expire_answers(p_items knowledge_lifecycle.captured_items[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM mention_questions q USING unnest(p_items) i
    WHERE q.event = i.event AND q.number = i.number
        AND NOT q.mentioned AND q.answered_at < clock_timestamp() - interval '1 minute';
END $$;

-- Leaves a question for the next scan about each row that the items would delete.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.ask_about_mentions(
    r knowledge_lifecycle.model_rules, p_items knowledge_lifecycle.captured_items[], p_limit integer)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(
        'INSERT INTO mention_questions (event, number, rule, key, key_hash)
        SELECT i.event, i.number, i.rule, t.key, t.hash
        FROM (SELECT * FROM unnest($1) i WHERE NOT %s OFFSET 0) i, LATERAL (
            SELECT %s, %s FROM %s t WHERE %s AND NOT %s AND %s = ''unasked'' AND %s IS NULL OFFSET 0) t (key, hash)
        LIMIT $2 ON CONFLICT DO NOTHING',
        owned_sql(r), r.key, r.key_hash, r.target, r.matches, r.linked, answer_sql(r), barrier_sql(r))
    USING p_items, p_limit;
END $$;

-- An item can have children in several tables, whose keys may be equal.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.child_question(p_rule text, p_key text)
RETURNS uuid LANGUAGE sql IMMUTABLE AS $$ SELECT md5('child of ' || p_rule || p_key)::uuid $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.ask_about_children(
    p_family knowledge_lifecycle.relative[], p_items knowledge_lifecycle.captured_items[])
RETURNS void LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
    INSERT INTO mention_questions (event, number, rule, key, key_hash, of_child)
    SELECT i.event, i.number, f.rule, f.question, child_question(f.rule, f.question), true
    FROM unnest(p_family) f JOIN unnest(p_items) WITH ORDINALITY i ON i.ordinality = f.place
    WHERE f.standing = 'unasked' ON CONFLICT DO NOTHING;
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
    v_ownerless uuid[];
    v_gone uuid[];
BEGIN
    p_rows := ARRAY(SELECT m FROM unnest(p_rows) m WHERE m.rule = r.id);
    EXECUTE format(
        'SELECT array_agg(i.key_hash) FILTER (
                WHERE NOT %1$s AND EXISTS (SELECT FROM %2$s t WHERE %3$s AND (%4$s AND NOT %5$s) IS TRUE OFFSET 0)),
            array_agg(i.key_hash) FILTER (WHERE NOT EXISTS (SELECT FROM %2$s t WHERE %4$s OFFSET 0))
        FROM unnest($1) i', r.owned, r.target, coalesce(r.has_key, 'true'), r.matches, r.linked)
    INTO v_ownerless, v_gone USING p_rows;

    PERFORM record_gone(r, ARRAY(SELECT m FROM unnest(p_rows) m WHERE m.key_hash IN (SELECT unnest(v_gone))));
    -- An owner or a link keeps these now.
    PERFORM remember_values(ARRAY(
        SELECT to_remember(r.id, item_key(r.claim, m.rendered), m.rendered, m.tenant) FROM unnest(p_rows) m
        WHERE m.key_hash NOT IN (SELECT unnest(v_gone || v_ownerless))));
    DELETE FROM remembered m
    WHERE m.rule = r.id AND m.key_hash = ANY (ARRAY(SELECT o.key_hash FROM unnest(p_rows) o EXCEPT SELECT unnest(v_ownerless)));
    PERFORM release_remembered(ARRAY(
        SELECT m FROM unnest(p_rows) m WHERE m.key_hash IN (SELECT unnest(v_ownerless)) AND m.key NOT IN (SELECT unnest(p_mentioned))),
        'last_mention');
    UPDATE remembered m SET checked_at = clock_timestamp() WHERE m.rule = r.id AND m.key_hash = ANY (v_ownerless);
END $$;
