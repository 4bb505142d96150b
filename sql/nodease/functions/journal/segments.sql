-- Entries become a segment in three steps: seal_segment() commits its name, the caller writes it, and segment_written()
-- drops the entries. After a crash between them, the next caller gets the same name and lines, and writes them again.
-- An operator's login deals only with the entries of the organizations that it manages.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.may_see_entries(p_entries bigint[], p_visible uuid[])
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN p_visible IS NULL OR NOT EXISTS (
        SELECT FROM cleanup_journal_entries e WHERE e.id = ANY (p_entries) AND (e.organization_id = ANY (p_visible)) IS NOT TRUE);
END $$;

-- Returns the next segment to write, if there is one. A new one is numbered after `p_newest`, the last that the caller
-- has listed, so that the numbers keep rising after a restore.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.seal_segment(p_permit text, p_newest text)
RETURNS TABLE (journal uuid, name text, lines text) LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
DECLARE
    v_visible uuid[] := visible_organizations();
    v_entries bigint[];
    v_taken bigint[];
    v_last bigint;
    v_listed bigint := coalesce(nullif(left(p_newest, 12), '')::bigint, 0);
BEGIN
    journal := (lock_journal(p_permit)).journal;
    IF journal IS NULL THEN
        RETURN;
    END IF;
    SELECT s.name, s.entries INTO name, v_entries FROM cleanup_journal_segments s
    WHERE s.entries IS NOT NULL AND may_see_entries(s.entries, v_visible) ORDER BY s.name LIMIT 1;
    IF FOUND THEN
        SELECT string_agg(e.line, E'\n' ORDER BY e.id) INTO lines FROM cleanup_journal_entries e WHERE e.id = ANY (v_entries);
        RETURN NEXT;
        RETURN;
    END IF;

    v_taken := ARRAY(SELECT unnest(s.entries) FROM cleanup_journal_segments s WHERE s.entries IS NOT NULL);
    SELECT array_agg(e.id), string_agg(e.line, E'\n') INTO v_entries, lines FROM (
        SELECT e.id, e.line, sum(octet_length(e.line)) OVER (ORDER BY e.id ROWS UNBOUNDED PRECEDING) - octet_length(e.line) AS before
        FROM cleanup_journal_entries e
        WHERE (v_visible IS NULL OR e.organization_id = ANY (v_visible)) AND e.id <> ALL (v_taken)
        ORDER BY e.id LIMIT 3000) e
    WHERE e.before < 1000000;
    IF v_entries IS NULL THEN
        RETURN;
    END IF;
    v_last := coalesce((SELECT left(max(s.name), 12)::bigint FROM cleanup_journal_segments s), 0);
    -- One organization's operator must not be able to use up everybody's numbers.
    IF v_visible IS NOT NULL AND v_listed > v_last + 10000 THEN
        PERFORM refuse('permission.denied', 'owner_only');
    END IF;
    name := lpad((greatest(v_last, v_listed) + 1)::text, 12, '0') || '-' || gen_random_uuid();
    INSERT INTO cleanup_journal_segments VALUES (name, v_entries);
    RETURN NEXT;
END $$;

-- Returns whether more entries wait.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.segment_written(p_permit text, p_name text, p_size integer)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
DECLARE
    v_entries bigint[];
BEGIN
    PERFORM lock_journal(p_permit);
    SELECT s.entries INTO v_entries FROM cleanup_journal_segments s
    WHERE s.name = p_name AND s.entries IS NOT NULL AND may_see_entries(s.entries, visible_organizations());
    IF FOUND THEN
        DELETE FROM cleanup_journal_entries e WHERE e.id = ANY (v_entries);
        UPDATE cleanup_journal_segments s SET entries = NULL, size = p_size WHERE s.name = p_name;
    END IF;
    RETURN (SELECT max(e.id) FROM cleanup_journal_entries e) IS NOT NULL;
END $$;
