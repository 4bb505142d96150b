-- Those of the records whose chain leads to something that is left or unfinished.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.open_chains(p_records tid[])
RETURNS tid[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE reached (place, subject, requested_at, outcome, children) AS (
            SELECT p.ctid, p.subject, p.requested_at, f.outcome, f.children FROM cleanup_proofs p, fate_of(p) f
            WHERE p.ctid = ANY (p_records)
            UNION
            SELECT next.* FROM reached parent, unnest(parent.children) child, LATERAL (
                SELECT p.ctid, p.subject, coalesce(nullif(p.requested_at, 'infinity'), parent.requested_at), f.outcome, f.children
                FROM cleanup_proofs p, fate_of(p) f
                WHERE p.subject = child AND p.requested_at >= parent.requested_at OFFSET 0) next
        ), links AS (
            SELECT r.place, r.subject, unnest(r.children) AS child FROM reached r
        ), incomplete (subject) AS (
            SELECT r.subject FROM reached r WHERE NOT can_expire(r.outcome)
            UNION SELECT host_unfinished_subjects(ARRAY(SELECT l.child FROM links l))
            UNION SELECT l.subject FROM incomplete i JOIN links l ON l.child = i.subject)
        SELECT l.place FROM links l JOIN incomplete i ON i.subject = l.child INTERSECT SELECT unnest(p_records));
END $$;

-- What was spared must not lose the record of its removal, so it takes that outcome for good before the record expires.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.settle_spared(p_objects uuid[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE cleanup_proofs p SET (outcome, at, children) = (SELECT * FROM fate_of(p))
    WHERE p.ctid = ANY (ARRAY(
        SELECT spared.ctid FROM unnest(p_objects) removed, LATERAL (
            SELECT s.ctid FROM cleanup_proofs s WHERE is_spared(s.outcome) AND s.object = removed OFFSET 0) spared));
END $$;

-- Each of these removes about `p_size` records from before a time, and gives the time of each.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.expire_records(p_before timestamptz, p_size integer)
RETURNS SETOF timestamptz LANGUAGE plpgsql AS $$
DECLARE
    v_expired tid[] := ARRAY(
        SELECT p.ctid FROM cleanup_proofs p WHERE can_expire(p.outcome) AND p.at < p_before ORDER BY p.at LIMIT p_size);
    -- What a chain has left may be of no tenant, so only these records lead to it. Their erasure has not finished yet.
    -- A list of rows that were left may serve a later record.
    v_open tid[] := open_chains(v_expired) || ARRAY(SELECT p.ctid FROM cleanup_proofs p WHERE p.ctid = ANY (v_expired) AND p.kind = 'left');
BEGIN
    UPDATE cleanup_proofs p SET at = statement_timestamp() WHERE p.ctid = ANY (v_open);
    v_expired := ARRAY(SELECT unnest(v_expired) EXCEPT SELECT unnest(v_open));
    PERFORM settle_spared(ARRAY(SELECT p.object FROM cleanup_proofs p WHERE p.ctid = ANY (v_expired)));
    RETURN QUERY DELETE FROM cleanup_proofs p WHERE p.ctid = ANY (v_expired) RETURNING p.at;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.expire_pages(p_before timestamptz, p_size integer)
RETURNS SETOF timestamptz LANGUAGE plpgsql AS $$
DECLARE
    v_pages bigint[] := ARRAY(SELECT g.id FROM proof_pages g WHERE g.at < p_before ORDER BY g.at LIMIT p_size);
    v_lines tid[] := ARRAY(
        SELECT l.ctid FROM unnest(v_pages) id, LATERAL (SELECT l.ctid FROM proof_lines l WHERE l.page = id OFFSET 0) l LIMIT p_size);
BEGIN
    PERFORM settle_spared(ARRAY(SELECT r.object FROM proof_lines l, records_on(l) r WHERE l.ctid = ANY (v_lines)));
    RETURN QUERY DELETE FROM proof_lines l WHERE l.ctid = ANY (v_lines) RETURNING (SELECT g.at FROM proof_pages g WHERE g.id = l.page);
    DELETE FROM proof_pages g WHERE g.id = ANY (v_pages) AND NOT EXISTS (SELECT FROM proof_lines l WHERE l.page = g.id OFFSET 0);
END $$;

-- Removes up to `p_size` records that are older than the policy allows, and returns how many.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.retain_proofs(p_size integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_before timestamptz := clock_timestamp() - (SELECT p.keep_proofs FROM cleanup_policy p);
    v_times timestamptz[];
BEGIN
    -- One replica at a time.
    PERFORM FROM cleanup_proof_period WHERE v_before IS NOT NULL FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN 0;
    END IF;
    v_times := ARRAY(SELECT expire_pages(v_before, p_size));
    v_times := v_times || ARRAY(SELECT expire_records(v_before, p_size - cardinality(v_times)));
    UPDATE cleanup_proof_period SET expired_until = greatest(expired_until, (SELECT max(at) FROM unnest(v_times) at)) WHERE v_times <> '{}';
    RETURN cardinality(v_times);
END $$;
