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
                SELECT p.ctid, p.subject, p.requested_at, f.outcome, f.children FROM cleanup_proofs p, fate_of(p) f
                WHERE p.subject = child AND p.requested_at >= parent.requested_at OFFSET 0) next
        ), links AS (
            SELECT r.place, r.subject, unnest(r.children) AS child FROM reached r
        ), incomplete (subject) AS (
            SELECT r.subject FROM reached r WHERE NOT can_expire(r.outcome)
            UNION SELECT host_unfinished_subjects(ARRAY(SELECT l.child FROM links l))
            UNION SELECT l.subject FROM incomplete i JOIN links l ON l.child = i.subject)
        SELECT l.place FROM links l JOIN incomplete i ON i.subject = l.child INTERSECT SELECT unnest(p_records));
END $$;

-- Removes up to `p_size` records that are older than the policy allows, and returns how many.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.retain_proofs(p_size integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_before timestamptz := clock_timestamp() - (SELECT p.keep_proofs FROM cleanup_policy p);
    v_expired tid[];
    v_open tid[];
BEGIN
    -- One replica at a time.
    PERFORM FROM cleanup_proof_period WHERE v_before IS NOT NULL FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN 0;
    END IF;
    v_expired := ARRAY(
        SELECT p.ctid FROM cleanup_proofs p WHERE can_expire(p.outcome) AND p.at < v_before ORDER BY p.at LIMIT p_size);

    -- What a chain has left may be of no tenant, so only these records lead to it. Their erasure has not finished yet.
    v_open := open_chains(v_expired);
    UPDATE cleanup_proofs p SET at = statement_timestamp() WHERE p.ctid = ANY (v_open);
    v_expired := ARRAY(SELECT unnest(v_expired) EXCEPT SELECT unnest(v_open));
    IF v_expired = '{}' THEN
        RETURN 0;
    END IF;

    -- What was spared must not lose the record of its removal.
    UPDATE cleanup_proofs p SET (outcome, at, children) = (SELECT * FROM fate_of(p))
    WHERE p.ctid = ANY (ARRAY(
        SELECT spared.ctid FROM cleanup_proofs r, LATERAL (
            SELECT s.ctid FROM cleanup_proofs s
            WHERE is_spared(s.outcome) AND s.object = r.object AND s.requested_at <= r.claimed_at OFFSET 0) spared
        WHERE r.ctid = ANY (v_expired) AND r.outcome <> 'keep'));
    WITH expired AS (DELETE FROM cleanup_proofs p WHERE p.ctid = ANY (v_expired) RETURNING p.at)
    UPDATE cleanup_proof_period SET expired_until = greatest(expired_until, (SELECT max(e.at) FROM expired e));
    RETURN cardinality(v_expired);
END $$;
