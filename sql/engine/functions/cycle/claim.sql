-- Returns those that it leased. If the host refuses the update of one event, that costs only this one.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.lease_events(
    p_events uuid[], p_owner text, p_fence text, p_lease_seconds float8)
RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    UPDATE @events@ e
    SET status = 'leased', owner_token = p_owner, fencing_token = p_fence,
        lease_expires_at = v_now + make_interval(secs => p_lease_seconds),
        attempt_count = least(e.attempt_count, 2147483646) + 1, updated_at = v_now
    WHERE e.id = ANY (p_events);
    PERFORM host_start(p_events);
    RETURN p_events;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR plpgsql_error THEN
    IF cardinality(p_events) > 1 THEN
        RETURN ARRAY(SELECT unnest(lease_events(ARRAY[id], p_owner, p_fence, p_lease_seconds)) FROM unnest(p_events) id);
    END IF;
    PERFORM fail_unclaimable(p_events[1]);
    RETURN '{}';
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.fail_unclaimable(p_event uuid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    UPDATE @events@ e
    SET attempt_count = least(e.attempt_count, 2147483646) + 1, safe_reason_code = 'statement_failed',
        retryable = e.attempt_count < e.max_attempts - 1, updated_at = v_now,
        status = CASE WHEN e.attempt_count < e.max_attempts - 1 THEN 'retry_scheduled' ELSE 'dead_lettered' END,
        next_retry_at = CASE WHEN e.attempt_count < e.max_attempts - 1 THEN v_now + backoff(e.attempt_count, 1, 60) END,
        dead_lettered_at = CASE WHEN e.attempt_count >= e.max_attempts - 1 THEN v_now END
    WHERE e.id = p_event;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR plpgsql_error THEN
    -- It cannot be changed at all. It stays due, which the alert on the backlog's age reports.
END $$;

-- Due events of one type, oldest first: those to be claimed alone, or the others.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.due_events(
    p_type text, p_alone boolean, p_now timestamptz, p_retries_before timestamptz, p_limit integer)
RETURNS uuid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT e.id FROM @events@ e
        WHERE is_queued(e) AND e.event_type = p_type AND (e.safe_metadata ? 'claim_alone') = p_alone
            AND due_at(e) <= p_now AND (e.status = 'pending' OR due_at(e) <= p_retries_before)
        ORDER BY due_at(e) LIMIT p_limit
        FOR UPDATE SKIP LOCKED);
END $$;

-- Up to `p_limit` lanes after `p_after`, going round once, each with its first event's type and due time.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.next_lanes(p_after text, p_limit integer)
RETURNS TABLE (name text, event_type text, due timestamptz) LANGUAGE plpgsql AS $$
DECLARE
    v_previous text := p_after;
    v_wrapped boolean := false;
BEGIN
    FOR i IN 1..p_limit LOOP
        SELECT lane(e), e.event_type, due_at(e) INTO name, event_type, due
        FROM @events@ e
        WHERE is_in_lane(e) AND lane(e) > v_previous COLLATE "C"
        ORDER BY lane(e) COLLATE "C", due_at(e) LIMIT 1;
        EXIT WHEN v_wrapped AND (NOT FOUND OR name > p_after COLLATE "C");
        IF FOUND THEN
            RETURN NEXT;
        END IF;
        v_wrapped := v_wrapped OR NOT FOUND;
        v_previous := coalesce(name, '');
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.other_events(p_events uuid[], p_except uuid[])
RETURNS uuid[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF p_except = '{}' THEN
        RETURN p_events;
    END IF;
    RETURN ARRAY(SELECT unnest(p_events) EXCEPT SELECT unnest(p_except));
END $$;

-- Leases up to `p_size` due events: an equal share from each of the next lanes, then the oldest others.
-- With `p_alone` it leases one event that may have killed its workers; `suspects` says that one is due.
-- `locked` says that events are due, but that other transactions hold them all. `parked` says that it met events
-- behind a barrier or that the host has more to take in, and so more may be due.
-- `gated` says that due events wait for the journal, and `p_permit` is the
-- replica's proof that it has compared the database with that, or NULL if it has none.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.claim(
    p_owner text, p_lease_seconds float8, p_types text[], p_size integer, p_after_lane text,
    p_alone boolean, p_retries_before timestamptz, p_permit text,
    OUT fence text, OUT events uuid[], OUT lane text, OUT suspects boolean, OUT locked boolean,
    OUT parked boolean, OUT gated boolean, OUT now timestamptz)
LANGUAGE plpgsql AS $$
DECLARE
    v_intake record := host_take_in();
    v_now timestamptz := clock_timestamp();
    v_retries_before timestamptz := coalesce(p_retries_before, v_now);
    v_fence text := gen_random_uuid();
    v_limit integer := CASE WHEN p_alone THEN 1 ELSE p_size END;
    v_events uuid[] := '{}';
    v_due uuid[];
    v_free uuid[];
    v_unwritten uuid[];
    v_lanes text[];
    v_heads timestamptz[];
    v_last_lane text;
    v_type text;
    v_any_due boolean;
    v_suspects boolean;
BEGIN
    -- All that an idle poll costs, however many lanes hold future retries. It looks at the newest, because an open
    -- transaction elsewhere keeps the index entries of finished events, and those are the oldest.
    SELECT bool_or(NOT a.alone), bool_or(a.alone) INTO v_any_due, v_suspects
    FROM unnest(p_types) t (name), (VALUES (false), (true)) a (alone), LATERAL (
        SELECT FROM @events@ e
        WHERE is_queued(e) AND e.event_type = t.name AND (e.safe_metadata ? 'claim_alone') = a.alone
            AND due_at(e) <= v_now AND (e.status = 'pending' OR due_at(e) <= v_retries_before)
        ORDER BY due_at(e) DESC LIMIT 1) due;

    IF v_any_due OR v_suspects OR row_security_active('@events@') THEN
        PERFORM require_no_fault();
    END IF;
    gated := CASE WHEN v_any_due OR v_suspects OR p_alone THEN NOT host_admits(p_permit) ELSE false END;
    IF gated OR v_intake.blocks THEN
        SELECT false, false, false INTO v_any_due, v_suspects, p_alone;
    END IF;
    locked := coalesce(CASE WHEN p_alone THEN v_suspects ELSE v_any_due END, false);
    parked := v_intake.more;

    IF v_any_due AND NOT p_alone THEN
        -- The two extra steps are those that going round takes.
        SELECT (array_agg(l.name) FILTER (WHERE l.event_type = ANY (p_types) AND l.due <= v_now))[:p_size],
            (array_agg(l.due) FILTER (WHERE l.event_type = ANY (p_types) AND l.due <= v_now))[:p_size],
            (array_agg(l.name))[least(count(*), p_size)]
        INTO v_lanes, v_heads, v_last_lane FROM next_lanes(p_after_lane, p_size + 2) l;
        v_due := ARRAY(
            SELECT share.id FROM unnest(v_lanes, v_heads) l (name, head), LATERAL (
                SELECT e.id FROM @events@ e
                -- From the head on, so as not to pass over those entries a second time.
                WHERE is_in_lane(e) AND lane(e) = l.name COLLATE "C" AND due_at(e) >= l.head
                    AND due_at(e) <= v_now AND (e.status = 'pending' OR due_at(e) <= v_retries_before)
                ORDER BY due_at(e) LIMIT p_size / cardinality(v_lanes)
                FOR UPDATE SKIP LOCKED) share);
        locked := v_due = '{}';
        v_free := park(v_due);
        parked := parked OR v_free <> v_due;
        v_unwritten := CASE WHEN p_permit IS NULL THEN '{}' ELSE host_unwritten(v_free) END;
        gated := v_unwritten <> '{}';
        v_events := lease_events(other_events(v_free, v_unwritten), p_owner, v_fence, p_lease_seconds);
    END IF;

    IF v_any_due OR p_alone THEN
        FOR v_type IN SELECT unnest(p_types) ORDER BY random() LOOP
            EXIT WHEN cardinality(v_events) >= v_limit;
            v_due := due_events(v_type, p_alone, v_now, v_retries_before, v_limit - cardinality(v_events));
            locked := locked AND v_due = '{}';
            v_free := park(v_due);
            parked := parked OR v_free <> v_due;
            v_unwritten := CASE WHEN p_permit IS NULL THEN '{}' ELSE host_unwritten(v_free) END;
            gated := gated OR v_unwritten <> '{}';
            v_events := v_events || lease_events(other_events(v_free, v_unwritten), p_owner, v_fence, p_lease_seconds);
        END LOOP;
    END IF;

    -- Flushing this commit flushes the delete before it, so no crash can undo a delete whose object is gone.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    SELECT v_fence, v_events, coalesce(v_last_lane, p_after_lane), coalesce(v_suspects, false), v_now
    INTO fence, events, lane, suspects, now;
END $$;
