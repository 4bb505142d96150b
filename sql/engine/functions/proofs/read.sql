-- Adds up the records that match, and those of the chains that they started. An argument of NULL matches all.
-- `chain` has the subjects that those chains reach, of which the host knows whether any is unfinished.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.read_proof(
    p_subject uuid, p_organizations text[], p_knowledge_base uuid, OUT proof jsonb, OUT chain uuid[])
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    c_listed CONSTANT integer := 20;
BEGIN
    WITH RECURSIVE own AS MATERIALIZED (
        SELECT p.subject, p.kind, p.cause, p.event, p.actor, p.requested_at, p.erased, p.rows, p.outcome, p.at, p.children
        FROM records_of(p_subject) p
        WHERE (p_organizations IS NULL OR p.organization = ANY (p_organizations))
            AND (p_knowledge_base IS NULL OR p.knowledge_base = p_knowledge_base)
        UNION ALL
        SELECT p.subject, p.kind, p.cause, p.event, p.actor, p.requested_at, p.erased, p.rows, f.*
        FROM cleanup_proofs p, fate_of(p) f
        WHERE p_subject IS NULL AND (p_organizations IS NULL OR p.organization = ANY (p_organizations))
            AND (p_knowledge_base IS NULL OR p.knowledge_base = p_knowledge_base)
        UNION ALL
        SELECT l.subject, g.kind, g.cause, g.event, g.actor, g.requested_at, g.erased, r.rows, r.outcome, g.at, NULL
        FROM proof_pages g JOIN proof_lines l ON l.page = g.id, records_on(l) r
        WHERE p_subject IS NULL AND p_knowledge_base IS NULL AND (p_organizations IS NULL OR g.organization = ANY (p_organizations))
    ), followed (place, requested_at, rows, outcome, at, children) AS (
        SELECT NULL::text, o.requested_at, 0::bigint, NULL::text, NULL::timestamptz, o.children FROM own o WHERE o.children <> '{}'
        UNION
        SELECT next.* FROM followed parent, unnest(parent.children) child, LATERAL (
            -- A list of rows that were left serves any number of requests, and has no time of its own.
            SELECT p.place, coalesce(nullif(p.requested_at, 'infinity'), parent.requested_at), p.rows, p.outcome,
                CASE WHEN p.kind <> 'left' THEN p.at END, p.children
            FROM records_of(child) p
            WHERE p.requested_at >= parent.requested_at
                AND (p.subject = p_subject OR p.organization = ANY (p_organizations)) IS NOT TRUE OFFSET 0) next
    ), every AS NOT MATERIALIZED (
        SELECT o.rows, o.outcome, o.at FROM own o UNION ALL SELECT f.rows, f.outcome, f.at FROM followed f
    ), requests AS (
        SELECT o.event, max(o.actor) AS actor, min(o.requested_at) AS requested_at, max(o.cause) AS cause
        FROM own o WHERE o.erased GROUP BY o.event)
    SELECT jsonb_build_object(
        'erased_rows', (
            SELECT coalesce(jsonb_object_agg(k.kind, k.count), '{}')
            FROM (SELECT o.kind, count(DISTINCT (o.subject, o.event)) FROM own o WHERE o.erased GROUP BY o.kind) k),
        'dependent_rows', (SELECT coalesce(sum(e.rows), 0) FROM every e),
        'outcomes', (
            SELECT coalesce(jsonb_object_agg(k.outcome, k.count), '{}')
            FROM (SELECT e.outcome, count(*) FROM every e WHERE e.outcome IS NOT NULL GROUP BY e.outcome) k),
        'last_removal_at', (SELECT max(e.at) FROM every e),
        'first_request_at', (SELECT min(r.requested_at) FROM requests r),
        'request_count', (SELECT count(*) FROM requests),
        'requests', ARRAY(SELECT to_jsonb(r) FROM requests r ORDER BY r.requested_at DESC LIMIT c_listed),
        'documents_with_kept_objects', ARRAY(
            SELECT DISTINCT o.subject FROM own o WHERE o.kind = 'document' AND NOT can_expire(o.outcome) ORDER BY 1 LIMIT c_listed),
        'recorded_since', period.since, 'expired_until', period.expired_until,
        'database', current_database(), 'issued_at', statement_timestamp(), 'issued_to', session_user),
        ARRAY(SELECT DISTINCT unnest(f.children) FROM followed f)
    INTO proof, chain FROM cleanup_proof_period period;
END $$;
