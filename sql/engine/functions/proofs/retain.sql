-- Removes up to `p_size` records that are older than the policy allows, and returns how many.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.retain_proofs(p_size integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_before timestamptz := clock_timestamp() - (SELECT p.keep_proofs FROM cleanup_policy p);
    v_expired tid[];
    v_newest timestamptz;
BEGIN
    -- One replica at a time.
    PERFORM FROM cleanup_proof_period WHERE v_before IS NOT NULL FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN 0;
    END IF;
    SELECT array_agg(old.ctid), max(old.at) INTO v_expired, v_newest FROM (
        SELECT p.ctid, p.at FROM cleanup_proofs p WHERE can_expire(p.outcome) AND p.at < v_before ORDER BY p.at LIMIT p_size) old;
    IF v_expired IS NULL THEN
        RETURN 0;
    END IF;

    -- What was spared must not lose the record of its removal.
    UPDATE cleanup_proofs p SET (outcome, at, children) = (SELECT * FROM fate_of(p))
    WHERE p.ctid = ANY (ARRAY(
        SELECT spared.ctid FROM cleanup_proofs r, LATERAL (
            SELECT s.ctid FROM cleanup_proofs s
            WHERE is_spared(s.outcome) AND s.object = r.object AND s.requested_at <= r.claimed_at OFFSET 0) spared
        WHERE r.ctid = ANY (v_expired) AND r.outcome <> 'keep'));
    DELETE FROM cleanup_proofs p WHERE p.ctid = ANY (v_expired);
    UPDATE cleanup_proof_period SET expired_until = greatest(expired_until, v_newest);
    RETURN cardinality(v_expired);
END $$;
