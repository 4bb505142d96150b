-- A table's own grace period. It is a barrier beside the policy's, so the longer of the two applies.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.has_table_grace()
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM model_tables t WHERE t.grace > '0');
END $$;

-- When it ends for an event, or NULL if it has. A step of a chain waits for what is left of it since the application's
-- delete. A sweep's orphans are no table's deletes.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.table_grace_end(e knowledge_lifecycle.cleanup_events)
RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT e.created_at + (t.grace - e.waited) FROM model_tables t
        WHERE t.name = e.source AND e.cause <> 'sweep' AND t.grace > e.waited AND e.created_at + (t.grace - e.waited) > clock_timestamp());
END $$;

-- How long ago the application deleted the row with which the youngest of these items' chains began.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.time_waited(p_items knowledge_lifecycle.captured_items[])
RETURNS interval LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT greatest(min(clock_timestamp() - e.created_at + e.waited), '0') FROM cleanup_events e
        WHERE e.id = ANY (ARRAY(SELECT DISTINCT i.event FROM unnest(p_items) i)));
END $$;

-- Our own deletes have had the policy's period, but perhaps not all of their table's. `p_events` are theirs.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.continue_grace(p_captures knowledge_lifecycle.captures[], p_events uuid[], p_waited interval)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE cleanup_events e SET waited = p_waited WHERE e.id = ANY (p_events);
    INSERT INTO lost_references (at, tenant, place, key, text)
    SELECT l.at - p_waited, l.tenant, l.place, l.key, l.text FROM losses_in(ARRAY(
        SELECT jsonb_populate_record(c, '{"cause": "statement"}') FROM unnest(p_captures) c
        WHERE c.source IN (SELECT t.identity FROM model_tables t WHERE t.grace > p_waited))) l;
END $$;
