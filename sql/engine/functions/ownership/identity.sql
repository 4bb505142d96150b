-- What tells this database from its copies.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.installation_id()
RETURNS uuid LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT i.id FROM installation i
$$;

-- Restoring a dump changes it, even in place. A failover, a table's rewrite and a snapshot clone do not.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.database_identity()
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT concat_ws('/', c.system_identifier, d.oid, 'knowledge_lifecycle.installation'::regclass::oid)
    FROM pg_control_system() c, pg_database d WHERE d.datname = current_database()
$$;

-- For as long as this stays the same, the database has been neither copied nor taken back in time.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.database_run()
RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT hashtextextended(concat_ws(
            '/', extract(epoch FROM pg_postmaster_start_time()), d.oid, 'knowledge_lifecycle.installation'::regclass::oid), 0)
        FROM pg_database d WHERE d.datname = current_database());
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_original()
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT i.original IS NULL OR i.original = knowledge_lifecycle.database_identity() FROM knowledge_lifecycle.installation i
$$;

-- A token is written as NUMBER:RANDOM.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.knows_token(p_token text)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM knowledge_lifecycle.marker_tokens t
        WHERE t.number = substring(p_token FROM '^([0-9]{1,18}):')::bigint AND t.random::text = split_part(p_token, ':', 2))
$$;

-- The token that markers should hold now. Replicas share it, and two that race make one more, which does no harm.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.current_token(p_fresh boolean, OUT token text, OUT at timestamptz)
LANGUAGE plpgsql AS $$
DECLARE
    t marker_tokens := (SELECT newest FROM marker_tokens newest ORDER BY newest.number DESC LIMIT 1);
BEGIN
    -- Markers are read every five seconds, so this changes them within a minute.
    IF p_fresh OR (t.run = database_run() AND clock_timestamp() - t.at BETWEEN '0' AND '55 s') IS NOT TRUE THEN
        INSERT INTO marker_tokens (run) VALUES (database_run()) RETURNING * INTO t;
        -- If a crash lost a token that a marker holds, the database would pass for a copy.
        IF current_setting('synchronous_commit') = 'off' THEN
            PERFORM set_config('synchronous_commit', 'on', true);
        END IF;
    END IF;
    SELECT t.number || ':' || t.random, t.at INTO token, at;
END $$;
