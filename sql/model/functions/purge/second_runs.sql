-- A chain has no grace period in which its derived items could wait for their second run. Its events finish, and those
-- items wait outside the queue.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.plan_second_runs(
    p_results knowledge_lifecycle.item_result[], p_events knowledge_lifecycle.cleanup_events[], p_derived text[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF p_derived <> '{}' AND EXISTS (SELECT FROM unnest(p_events) e, cleanup_policy p WHERE e.cause = 'chain' AND p.grace > '0') THEN
        INSERT INTO second_runs (subject, rule, rendered, tenant, origin)
        SELECT c.subject, c.rule, c.rendered, e.organization_id, (SELECT t.event FROM chain_tenants t WHERE t.event = e.id LIMIT 1)
        FROM unnest(p_results) r JOIN unnest(p_events) e ON e.id = r.event,
            LATERAL (SELECT * FROM captured_items c WHERE c.event = r.event AND c.number = r.number OFFSET 0) c
        WHERE e.cause = 'chain' AND r.outcome IN ('rows_gone', 'never_seen') AND c.rule = ANY (p_derived)
            -- The item of a second run has no fields. One that found no vectors is the last.
            AND (c.fields IS NOT NULL OR r.counts -> 'emptied' IS DISTINCT FROM '0');
    END IF;
END $$;

-- Those of a rule's runs that find rows which no live row owns. Only the daemon can tell whether they find vectors.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.runs_finding_rows(r knowledge_lifecycle.model_rules, p_runs knowledge_lifecycle.second_runs[])
RETURNS SETOF knowledge_lifecycle.second_runs LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT * FROM unnest($1) i WHERE i.rule = $2 AND %s AND NOT %s',
        CASE r.kind WHEN 'rows' THEN format('EXISTS (SELECT FROM %s t WHERE %s OFFSET 0)', r.target, r.matches) ELSE 'true' END, r.owned)
    USING p_runs, r.id;
END $$;

-- Ends the wait of some that are due, and returns whether there are more. Only those that find rows get an event.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.start_second_runs()
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    c_size CONSTANT integer := 200;
    v_seed text := gen_random_uuid();
    v_due second_runs[] := ARRAY(
        SELECT s FROM second_runs s WHERE s.since <= now() - (SELECT p.grace FROM cleanup_policy p)
        ORDER BY s.since LIMIT c_size FOR UPDATE SKIP LOCKED);
    v_origins uuid[] := ARRAY(SELECT DISTINCT d.origin FROM unnest(v_due) d WHERE d.origin IS NOT NULL);
    v_more boolean := cardinality(v_due) = c_size;
BEGIN
    IF v_due = '{}' THEN
        RETURN false;
    END IF;
    PERFORM require_no_fault();
    DELETE FROM second_runs s WHERE s.id = ANY (ARRAY(SELECT d.id FROM unnest(v_due) d));
    v_due := ARRAY(
        WITH blind AS MATERIALIZED (SELECT * FROM blind_rules())
        SELECT s FROM unnest(v_due) s WHERE NOT EXISTS (SELECT FROM blind b WHERE b.rule = s.rule AND b.until >= s.since));
    WITH late AS MATERIALIZED (
        SELECT md5(concat(v_seed, s.origin, r.source, ' ', tenant_of(s.tenant)))::uuid AS event, tenant_of(s.tenant) AS tenant, s.origin,
            r.source, r.claim, s.id, s.rule, s.rendered, s.subject
        FROM model_rules r, runs_finding_rows(r, v_due) s WHERE r.id IN (SELECT d.rule FROM unnest(v_due) d) AND r.kind <> 'files'
    ), tenants AS (
        INSERT INTO chain_tenants SELECT DISTINCT l.event, t.tenant FROM late l JOIN chain_tenants t ON t.event = l.origin
    ), items AS (
        INSERT INTO captured_items (event, number, rule, rendered, key, subject)
        SELECT l.event, row_number() OVER (), l.rule, l.rendered, item_key(l.claim, l.rendered), l.subject FROM late l)
    INSERT INTO cleanup_events (id, organization_id, source, rows, items, cause, waited)
    -- The first run has waited for the table's grace period.
    SELECT l.event, l.tenant, l.source, count(DISTINCT l.subject), count(*), 'chain',
        (SELECT coalesce(max(t.grace), '0') FROM model_tables t WHERE t.name = l.source)
    FROM late l GROUP BY l.event, l.tenant, l.source;
    PERFORM host_forget(ARRAY(SELECT o FROM unnest(v_origins) o WHERE NOT EXISTS (SELECT FROM cleanup_events e WHERE e.id = o)));
    RETURN v_more;
EXCEPTION WHEN lock_not_available OR SQLSTATE 'KL503' THEN
    RETURN false;
END $$;
