-- Reading the short form of records. Each function here is inlined, so that its caller's conditions reach the indexes.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.same_id(p_one uuid, p_other uuid)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT uuid_hash_extended(p_one, 0) = uuid_hash_extended(p_other, 0) AND p_one = p_other $$;

-- The records that a line stands for. `object` tells them apart.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.records_on(l knowledge_lifecycle.proof_lines)
RETURNS TABLE (object uuid, outcome text, rows bigint) LANGUAGE sql IMMUTABLE AS $$
    SELECT l.object, CASE WHEN l.missing THEN 'missing' ELSE 'deleted' END, 0::bigint WHERE l.missing IS NOT NULL
    UNION ALL
    SELECT l.found, 'rows_gone', l.rows WHERE l.found IS NOT NULL
$$;

-- Each removal of an object, or of the rows that a rule finds, in either form.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.removals_of(p_object uuid)
RETURNS TABLE (outcome text, at timestamptz, claimed_at timestamptz, children uuid[]) LANGUAGE sql STABLE AS $$
    SELECT r.outcome, r.at, r.claimed_at, r.children FROM knowledge_lifecycle.cleanup_proofs r
    WHERE knowledge_lifecycle.is_removal(r.outcome) AND r.object = p_object
    UNION ALL
    SELECT l.outcome, g.at, g.claimed_at, NULL FROM (
        SELECT l.page, CASE WHEN l.missing THEN 'missing' ELSE 'deleted' END FROM knowledge_lifecycle.proof_lines l
        WHERE knowledge_lifecycle.same_id(l.object, p_object)
        UNION ALL
        SELECT l.page, 'rows_gone' FROM knowledge_lifecycle.proof_lines l WHERE knowledge_lifecycle.same_id(l.found, p_object)
    ) l (page, outcome), LATERAL (SELECT * FROM knowledge_lifecycle.proof_pages g WHERE g.id = l.page OFFSET 0) g
$$;

-- A subject's records of both forms, as they stand today. `place` tells them apart.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.records_of(p_subject uuid)
RETURNS TABLE (
    place text, subject uuid, kind text, cause text, event uuid, organization text, knowledge_base uuid, actor text,
    requested_at timestamptz, erased boolean, rows bigint, outcome text, at timestamptz, children uuid[])
LANGUAGE sql STABLE AS $$
    SELECT p.ctid::text, p.subject, p.kind, p.cause, p.event, p.organization, p.knowledge_base, p.actor, p.requested_at, p.erased, p.rows, f.*
    FROM knowledge_lifecycle.cleanup_proofs p, knowledge_lifecycle.fate_of(p) f WHERE p.subject = p_subject
    UNION ALL
    SELECT l.ctid::text || r.outcome, l.subject, g.kind, g.cause, g.event, g.organization, NULL, g.actor, g.requested_at, g.erased,
        r.rows, r.outcome, g.at, NULL
    FROM knowledge_lifecycle.proof_lines l, knowledge_lifecycle.records_on(l) r,
        LATERAL (SELECT * FROM knowledge_lifecycle.proof_pages g WHERE g.id = l.page OFFSET 0) g
    WHERE knowledge_lifecycle.same_id(l.subject, p_subject)
$$;
