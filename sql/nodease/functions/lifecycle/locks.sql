-- Deletes take this lock shared and a change of holds takes it alone, so one of them is first.
-- Organizations share 256 locks, so that no transaction can fill PostgreSQL's lock table.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.hold_lock_key(p_organization uuid)
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT x'4b4c484f4c440000'::bigint + (hashtext(p_organization::text) & 255)
$$;

-- Locks the KB for an operation that the actor may do, and returns its state.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.lock_knowledge_base(
    p_organization uuid, p_actor uuid, p_kb uuid, p_operation text)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    v_state text;
BEGIN
    -- Once before the lock, so that a stranger can neither take it nor learn that it is taken.
    PERFORM authorize(p_organization, p_actor, p_kb, p_operation);

    IF p_operation IN ('delete', 'delete_document') THEN
        PERFORM pg_advisory_xact_lock_shared(hold_lock_key(p_organization));
        IF under_legal_hold(p_organization, p_kb) THEN
            PERFORM refuse('policy.denied', 'legal_hold');
        END IF;
    END IF;

    IF p_operation = 'delete' THEN
        -- The only mode that also keeps new documents out.
        SELECT kb.lifecycle_state INTO v_state FROM public.knowledge_bases kb WHERE kb.id = p_kb FOR UPDATE;
    ELSE
        SELECT kb.lifecycle_state INTO v_state FROM public.knowledge_bases kb WHERE kb.id = p_kb
        FOR NO KEY UPDATE;
    END IF;

    PERFORM authorize(p_organization, p_actor, p_kb, p_operation);
    RETURN v_state;
END $$;
