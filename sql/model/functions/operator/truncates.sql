-- Releases the cleanup after one table's TRUNCATE, and no brake. `p_table` is written as in a model, or as in an event.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.approve_truncate(p_organization text, p_table text)
RETURNS jsonb LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
DECLARE
    v_source text;
    v_approved jsonb;
BEGIN
    PERFORM require_control(p_organization);
    WHILE take_in() LOOP
    END LOOP;
    v_source := (
        SELECT s.name FROM (SELECT DISTINCT e.source FROM cleanup_events e WHERE e.needs_approval) s (name), parse_ident(s.name, false) part
        WHERE p_table IN (s.name, part[1] || '.' || part[2]) OR part = ARRAY['public', p_table] ORDER BY part[1] <> 'public' LIMIT 1);
    WITH approved AS (
        UPDATE cleanup_events e SET approved = true, needs_approval = false
        WHERE e.needs_approval AND e.source = v_source AND (p_organization IS NULL OR e.organization_id = p_organization)
        RETURNING e.rows)
    SELECT jsonb_build_object('brakes', 0, 'events', count(*), 'size', sum(a.rows)) INTO v_approved FROM approved a HAVING count(*) > 0;
    IF v_approved IS NULL THEN
        PERFORM refuse('resource.hidden', 'not_truncated');
    END IF;
    PERFORM unpark(p_organization);
    INSERT INTO cleanup_history (action, organization, details)
    VALUES ('truncate.approve', p_organization, jsonb_build_object('table', v_source, 'approved', v_approved));
    RETURN v_approved;
END $$;
