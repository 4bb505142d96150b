-- A gap is a time in which rows of a table may have gone without being captured. Nothing says whose they were.

-- Records what has happened since the last look. A gap that is still open lasts until now.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.note_gaps(p_by_name boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET jit = off AS $$
DECLARE
    v_now watched_relations[];
    v_gap record;
BEGIN
    PERFORM pg_advisory_xact_lock(watch_lock());
    v_now := relations_now(p_by_name);
    FOR v_gap IN SELECT * FROM gaps_before(v_now) LOOP
        UPDATE capture_gaps g SET last_at = clock_timestamp()
        WHERE g.source = v_gap.source AND g.kind = v_gap.kind AND g.accepted_at IS NULL;
        IF NOT FOUND THEN
            INSERT INTO capture_gaps (source, name, kind) VALUES (v_gap.source, v_gap.name, v_gap.kind);
        END IF;
    END LOOP;
    PERFORM remember_relations(v_now);
END $$;

-- The daemon's step. It never has more to do.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.watch_capture()
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF pg_try_advisory_xact_lock(watch_lock()) THEN
        PERFORM note_gaps();
    END IF;
    RETURN false;
END $$;

-- For the WITH clause that captures a TRUNCATE, which also removes the rows that its trigger cannot read: those that
-- are newer than the transaction's snapshot, and those that row security hides. NULL if there can be none.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.truncate_gap_clause(t knowledge_lifecycle.model_tables, p_relation oid)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('gap AS (INSERT INTO capture_gaps (source, name, kind) VALUES (%L, %L, ''truncate_missed''))', t.identity, t.name)
    WHERE (current_setting('transaction_isolation') IN ('repeatable read', 'serializable') OR row_security_active(p_relation)
            OR NOT knowledge_lifecycle.can_read_rows(p_relation))
        AND pg_relation_size(p_relation) > 0
$$;

-- The open gaps and the accepted ones, with each table's gaps of one kind taken together. It includes those that
-- nobody has recorded yet, so it needs no daemon and works on a standby.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.list_gaps()
RETURNS TABLE (source text, "table" text, kind text, first_at timestamptz, last_at timestamptz, accepted_at timestamptz, accepted_by text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET jit = off AS $$
    SELECT g.source, coalesce(max(t.name), max(g.name)), g.kind, min(g.first_at), max(g.last_at), max(g.accepted_at), g.accepted_by
    FROM (
        SELECT g.source, g.name, g.kind, g.first_at, g.last_at, g.accepted_at, g.accepted_by FROM capture_gaps g
        UNION ALL
        SELECT n.source, n.name, n.kind, statement_timestamp(), statement_timestamp(), NULL, NULL FROM gaps_before(relations_now(false)) n) g
    LEFT JOIN model_tables t ON t.identity = g.source
    GROUP BY g.source, g.kind, g.accepted_by ORDER BY 2, 3, 4
$$;

-- Closes a gap as a sweep saw it when it began, given the ids of its rows and its end. False if it has grown since.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.close_gap(p_rows uuid[], p_last_at timestamptz, p_accept boolean)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    PERFORM note_gaps();
    IF EXISTS (
        SELECT FROM capture_gaps seen JOIN capture_gaps g USING (source, kind)
        WHERE seen.id = ANY (p_rows) AND g.accepted_at IS NULL AND (g.id <> ALL (p_rows) OR g.last_at > p_last_at))
    THEN
        RETURN false;
    END IF;
    INSERT INTO cleanup_history (action, details)
    SELECT CASE WHEN p_accept THEN 'gap.accept' ELSE 'gap.close' END,
        jsonb_build_object('table', max(g.name), 'kind', g.kind, 'first_at', min(g.first_at), 'last_at', p_last_at)
    FROM capture_gaps g WHERE g.id = ANY (p_rows) AND g.accepted_at IS NULL GROUP BY g.kind;
    IF p_accept THEN
        UPDATE capture_gaps g SET accepted_at = clock_timestamp(), accepted_by = session_user
        WHERE g.id = ANY (p_rows) AND g.accepted_at IS NULL;
    ELSE
        DELETE FROM capture_gaps g WHERE g.id = ANY (p_rows) AND g.accepted_at IS NULL;
    END IF;
    RETURN true;
END $$;
