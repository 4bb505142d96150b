-- When a new barrier has taken effect. A step that read the barriers just before it can take any time to commit, for
-- example in a trigger of the host's, and so outlast its lease. It may also be deleting another tenant's rows.

-- Only ever taken shared, so nobody waits for it. It makes a transaction show in pg_locks until its commit is visible.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.under_way_lock()
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$ SELECT 5425817195384459377 $$;

-- For a step that acts on what it reads of the barriers. It must read them afterwards, in a new snapshot.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.announce_step()
RETURNS void LANGUAGE sql AS $$ SELECT pg_advisory_xact_lock_shared(knowledge_lifecycle.under_way_lock()) $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.steps_under_way()
RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY(
        SELECT l.virtualtransaction FROM pg_locks l JOIN pg_database d ON d.oid = l.database
        WHERE l.locktype = 'advisory' AND d.datname = current_database() AND l.pid <> pg_backend_pid()
            AND l.objsubid = 1 AND (l.classid::bigint << 32 | l.objid::bigint) = knowledge_lifecycle.under_way_lock())
$$;

-- How many events of an organization or, for NULL, of all are being worked on behind a barrier. It first waits for the
-- steps that may not have seen the barrier. From then on none gets a longer lease, so this falls to zero within one
-- lease, and then nothing more of theirs is removed.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.in_flight(p_organization @organization_id@)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    v_earlier text[] := steps_under_way();
BEGIN
    WHILE v_earlier && steps_under_way() LOOP
        PERFORM pg_sleep(0.05);
    END LOOP;
    RETURN (SELECT count(*) FROM barriers(ARRAY(
        SELECT e.id FROM @events@ e
        WHERE e.status = 'leased' AND e.event_type = ANY (event_types()) AND e.lease_expires_at > clock_timestamp()
            AND (p_organization IS NULL OR e.organization_id = p_organization))));
END $$;
