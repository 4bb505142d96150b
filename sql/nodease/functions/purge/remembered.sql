-- Nodease's side of what is remembered: objects that were kept for another document. `rendered` has the locator, and the
-- ids of the erased document and its KB. One that seems free gets a purge event, whose only item is the entry.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_recheck(e public.knowledge_ingestion_outbox)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT (e.event_type = 'document.purge' AND e.target_ref ? 'remembered') IS TRUE $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_recheck(p_entries knowledge_lifecycle.remembered[])
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_freed uuid[] := ARRAY(
        SELECT f.key_hash FROM freed_objects(p_entries) f
        WHERE EXISTS (SELECT FROM public.organization o WHERE o.id = f.tenant::uuid) AND NOT EXISTS (
            SELECT FROM public.knowledge_ingestion_outbox e WHERE e.id = f.event AND e.status NOT IN ('succeeded', 'cancelled') OFFSET 0));
BEGIN
    WITH freed AS (UPDATE remembered m SET event = gen_random_uuid() WHERE m.key_hash = ANY (v_freed) RETURNING m.*)
    INSERT INTO public.knowledge_ingestion_outbox (id, organization_id, event_type, idempotency_key, target_ref, created_at, updated_at)
    SELECT f.event, f.tenant::uuid, 'document.purge', 'document.purge:' || f.event,
        jsonb_build_object('document_id', f.rendered[2], 'knowledge_base_id', f.rendered[3], 'remembered', f.key_hash),
        clock_timestamp(), clock_timestamp()
    FROM freed f;
    RETURN cardinality(v_freed);
END $$;

-- The entry that the event is for, unless its object has been removed since.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.entry_of(e public.knowledge_ingestion_outbox)
RETURNS SETOF knowledge_lifecycle.remembered LANGUAGE sql STABLE AS $$
    SELECT * FROM knowledge_lifecycle.remembered m
    WHERE knowledge_lifecycle.is_recheck(e) AND m.key_hash = knowledge_lifecycle.as_uuid(e.target_ref ->> 'remembered') AND m.event = e.id
$$;

-- As purge_targets(), for such events.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.purge_remembered(
    p_events public.knowledge_ingestion_outbox[], p_item_events uuid[], p_outcomes text[], p_objects uuid[])
RETURNS TABLE (
    event uuid, state text, document uuid, document_state text, documents integer, chunks integer, outcome text)
LANGUAGE plpgsql AS $$
DECLARE
    e public.knowledge_ingestion_outbox;
    m remembered;
BEGIN
    FOREACH e IN ARRAY p_events LOOP
        m := (SELECT f FROM entry_of(e) f);
        SELECT e.id, CASE WHEN m.key_hash IS NOT NULL THEN p_outcomes[array_position(p_item_events, e.id)] END INTO event, outcome;
        state := CASE WHEN m.key_hash IS NULL OR outcome IS NOT NULL THEN 'gone' END;
        IF outcome IS NOT NULL THEN
            DELETE FROM remembered o WHERE o.key_hash = m.key_hash;
            PERFORM remember_objects(ARRAY(SELECT m WHERE outcome = 'shared'), '{}');
            INSERT INTO cleanup_proofs (event, organization, requested_at, claimed_at, cause, kind, erased, outcome, object)
            SELECT e.id, '', e.created_at, e.updated_at, 'recheck', 'object', false, outcome, p_objects[array_position(p_item_events, e.id)]
            WHERE is_removal(outcome);
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
