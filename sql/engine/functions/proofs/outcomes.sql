-- The kinds of outcome in a proof's records. Each of the first three is the predicate of an index.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_removal(p_outcome text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT p_outcome IN ('deleted', 'missing', 'version_kept', 'rows_gone') $$;

-- It was left for something else that needed it, and may go with that.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_spared(p_outcome text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT p_outcome IN ('shared', 'linked', 'mentioned', 'still_owned') $$;

-- A record of something that is left never expires, or its organization would pass for erased.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.can_expire(p_outcome text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (p_outcome IS NULL OR p_outcome IN ('deleted', 'missing', 'rows_gone', 'keep')) IS TRUE
$$;

-- A record as it stands today: what was spared takes the outcome of its first removal since. This is worked out when a
-- proof is read, because the two records can be written in either order, or at once.
-- Of several items that claim the same rows only one deletes them, so the others follow that one's chain.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.fate_of(p knowledge_lifecycle.cleanup_proofs)
RETURNS TABLE (outcome text, at timestamptz, children uuid[]) LANGUAGE sql STABLE AS $$
    SELECT coalesce(later.outcome, p.outcome), greatest(later.at, p.at), p.children || later.children
        || CASE WHEN coalesce(later.outcome, p.outcome) = 'rows_gone' THEN ARRAY(
            SELECT unnest(r.children) FROM knowledge_lifecycle.cleanup_proofs r
            WHERE r.children IS NOT NULL AND r.rows > 0 AND r.object = p.object
                AND (r.at >= p.requested_at AND r.requested_at <= greatest(later.at, p.at)) IS TRUE
            EXCEPT SELECT unnest(p.children || later.children)) END
    FROM (SELECT) one LEFT JOIN (
        SELECT r.outcome, r.at, r.children FROM knowledge_lifecycle.removals_of(p.object) r
        WHERE knowledge_lifecycle.is_spared(p.outcome) AND r.claimed_at >= p.requested_at
        ORDER BY r.claimed_at LIMIT 1) later ON true
$$;
