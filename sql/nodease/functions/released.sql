-- `work`, the one entry that daemons built for schema 2 call. It translates to the steps and back.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.released_step(p_step text, p_arguments jsonb)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    a record;
BEGIN
    SELECT * INTO a FROM jsonb_to_record(p_arguments) AS (
        owner text, fence text, events uuid[], closing uuid[], checking text[], types text[], reasons text[],
        documents jsonb, verdicts jsonb, size integer, days integer, lane text, cursor text, alone boolean,
        retries_before timestamptz, lease_seconds float8, base_seconds float8, max_seconds float8);

    CASE p_step
    WHEN 'claim' THEN
        -- While `migrate` builds the index that the sharing check needs, no type is served.
        RETURN (
            SELECT to_jsonb(c) - 'locked' - 'parked' - 'gated' FROM schema_version s, claim(
                a.owner, a.lease_seconds, CASE WHEN s.ready_version >= 3 THEN a.types END, a.size, a.lane, a.alone,
                a.retries_before, NULL) c);
    WHEN 'prepare' THEN
        RETURN (
            SELECT coalesce(json_agg(e.page), '[]') FROM (
                SELECT json_build_array(
                    p.event, p.event_type,
                    -- They would dead-letter an event for a reason that they do not know.
                    coalesce(max(CASE WHEN p.obstacle = ANY (barrier_reasons()) THEN 'row_busy' ELSE p.obstacle END)
                        FILTER (WHERE p.item IS NULL), 'ready'),
                    p.abandon,
                    (SELECT o.safe_metadata -> 'progress' FROM public.knowledge_ingestion_outbox o WHERE o.id = p.event),
                    p.next_cursor IS NULL,
                    coalesce(json_agg(json_build_array(d.id, d.status, d.file_path, hashtext(d.file_path)::text)
                        ORDER BY d.id) FILTER (WHERE d.id IS NOT NULL), '[]'))
                FROM prepare(a.owner, a.fence, a.events, a.size, a.cursor) p
                LEFT JOIN LATERAL (SELECT * FROM public.documents d WHERE d.id = p.item::uuid OFFSET 0) d ON true
                GROUP BY p.event, p.event_type, p.abandon, p.next_cursor) e (page));
    WHEN 'live_locators' THEN
        -- All namesakes at once. A name with a question mark can also stand under what comes before that.
        RETURN (
            SELECT json_build_object(
                'checked', ARRAY(SELECT unnest(a.checking) EXCEPT SELECT unnest(c.changed)),
                'locators', c.locators, 'next', NULL)
            FROM check_sharing(a.owner, a.fence, a.events, a.checking, ARRAY(
                SELECT DISTINCT left(replace(locator_key(spelling)::text, '-', ''), 16)
                FROM public.documents d,
                    unnest(ARRAY[d.file_path, regexp_replace(d.file_path, '([?]|%3[Ff]).*', '')]) spelling
                WHERE d.id = ANY (a.checking::uuid[]) AND spelling IS NOT NULL), 2e9::integer, 1e18::bigint, NULL) c);
    WHEN 'complete' THEN
        RETURN (
            SELECT json_build_object(
                'succeeded', ARRAY(
                    SELECT json_build_array(
                        e.id, date_part('epoch', now() - least(greatest(e.created_at, 'epoch'), now())))
                    FROM public.knowledge_ingestion_outbox e WHERE e.id = ANY (c.succeeded)),
                'left', ARRAY(
                    SELECT json_build_array(e.key, s.item, s.state) FROM jsonb_each(c.unfinished) e, LATERAL (
                        SELECT * FROM jsonb_each_text(e.value -> 'items') UNION ALL SELECT NULL, e.value ->> 'state'
                    ) s (item, state) WHERE s.state IS NOT NULL),
                'counts', c.counts)
            FROM (
                SELECT array_agg((i ->> 0)::uuid), array_agg(i ->> 1), array_agg(i ->> 2), array_agg(i ->> 3)
                FROM jsonb_array_elements(a.documents) i) i (events, ids, stamps, outcomes),
                complete(a.owner, a.fence, a.events, a.closing, i.events, i.ids, i.stamps, i.outcomes, a.size, NULL) c);
    WHEN 'settle' THEN
        RETURN (
            SELECT coalesce(json_object_agg(s.event, coalesce(s.status, 'locked')), '{}')
            FROM settle(a.owner, a.fence, a.verdicts, a.base_seconds, a.max_seconds) s);
    WHEN 'recover' THEN
        RETURN (
            SELECT coalesce(json_agg(json_build_array(r.event_type, coalesce(r.status, r.refusal))), '[]')
            FROM recover(a.types, a.size) r);
    WHEN 'renew' THEN RETURN to_json(renew(a.owner, a.fence, a.events, a.lease_seconds));
    WHEN 'release' THEN RETURN to_json(release(a.owner));
    WHEN 'wake' THEN RETURN to_json(wake(a.reasons, a.size));
    WHEN 'retain' THEN RETURN to_json(retain(a.types, a.days, a.size));
    WHEN 'snapshot' THEN RETURN to_json(snapshot(NULL));
    END CASE;
EXCEPTION WHEN SQLSTATE 'KL503' OR syntax_error_or_access_rule_violation THEN
    -- A busy row is the one obstacle in the database for which those daemons wait without spending an attempt.
    RAISE lock_not_available;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.create_host_entries()
RETURNS void LANGUAGE sql AS $$
    SELECT knowledge_lifecycle.create_entry('work', 'work_step', 'step text, arguments jsonb', 'step, arguments',
        '(p_arguments ->> ''schema'')::integer', 'released_step(p_step, p_arguments)')
$$;
