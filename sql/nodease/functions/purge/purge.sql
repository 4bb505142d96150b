-- One transaction's share of the purge of each kind of target. Each function reports a state:
--   gone       nothing is left
--   kept       the document stays, because its object does
--   more       chunks or rows that refer to it are left, because the transaction's budget ran out
--   row_busy   locked by someone else, or changed since it was checked; the next round looks again

-- `p_targets` maps the events that may go ahead to their targets. The arrays give each document's event, its id, the
-- hash of its locator, what became of its object, which is NULL if the object stays, and that object's fingerprint.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.purge_documents(
    p_targets jsonb, p_events uuid[], p_documents uuid[], p_hashes integer[], p_outcomes text[], p_objects uuid[],
    p_budget integer, p_until timestamptz)
RETURNS TABLE (event uuid, document uuid, state text, documents integer, chunks integer, outcome text)
LANGUAGE plpgsql AS $$
DECLARE
    v_events uuid[];
    v_documents uuid[];
    v_outcomes text[];
    v_locked boolean[];
    v_has_locator boolean[];
    v_kbs uuid[];
    v_objects uuid[];
    v_chunks jsonb;
    v_emptied uuid[];
    v_gone uuid[];
    v_shared remembered[];
    v_removed uuid[];
BEGIN
    SELECT array_agg(i.event), array_agg(i.id), array_agg(i.outcome), array_agg(d.id IS NOT NULL),
        array_agg(coalesce(d.file_path <> '', false)), array_agg(d.knowledge_base_id),
        array_agg(i.object), array_agg(i.object) FILTER (WHERE is_removal(i.outcome)),
        array_agg(to_remember('', i.object, ARRAY[d.file_path::text, d.id::text, d.knowledge_base_id::text],
            (SELECT e.organization_id::text FROM public.knowledge_ingestion_outbox e WHERE e.id = i.event)))
            FILTER (WHERE i.outcome = 'shared' AND d.file_path <> '')
    INTO v_events, v_documents, v_outcomes, v_locked, v_has_locator, v_kbs, v_objects, v_removed, v_shared
    FROM (
        SELECT item.*, (p_targets ->> item.event::text)::uuid
        FROM unnest(p_events, p_documents, p_hashes, p_outcomes, p_objects) item (event) OFFSET 0
    ) i (event, id, locator_hash, outcome, object, target)
    LEFT JOIN LATERAL (
        SELECT d.id, d.knowledge_base_id, d.file_path FROM public.documents d
        WHERE d.id = i.id AND (d.status = 'delete_pending' AND i.target IN (d.id, d.knowledge_base_id)
            -- The id may since have been purged, seeded with another file and deleted again.
            AND (d.file_path IS NULL OR hashtext(d.file_path) = i.locator_hash)) IS TRUE
        FOR UPDATE SKIP LOCKED) d ON true
    WHERE i.target IS NOT NULL;

    SELECT * INTO v_chunks, v_emptied FROM delete_chunks(
        false, ARRAY(SELECT i.id FROM unnest(v_documents, v_locked) i (id, locked) WHERE i.locked), p_budget, p_until);

    v_gone := ARRAY(
        SELECT unnest(v_emptied) INTERSECT
        SELECT i.id FROM unnest(v_documents, v_outcomes) i (id, outcome) WHERE i.outcome IS NOT NULL);
    IF NOT delete_document_rows(v_gone, least(p_budget, 4000)) THEN
        v_gone := '{}';
    END IF;

    -- An object is counted when its locator goes, with the row or before it, and so only once.
    UPDATE public.documents d SET file_path = NULL, updated_at = clock_timestamp()
    WHERE d.id = ANY (ARRAY(
        SELECT i.id FROM unnest(v_documents, v_outcomes, v_has_locator) i (id, outcome, has_locator)
        WHERE i.outcome IS NOT NULL AND i.has_locator EXCEPT SELECT unnest(v_gone)));
    PERFORM remember_objects(v_shared, v_removed);

    RETURN QUERY
    WITH purged (event, id, state, documents, chunks, outcome, kb, object) AS (
        SELECT d.event, d.id, d.state, (d.counted AND d.state = 'gone')::integer,
            CASE WHEN d.counted THEN (v_chunks -> d.id::text)::integer END,
            CASE WHEN d.counted AND d.has_locator THEN d.outcome END, d.kb, d.object
        FROM (
            SELECT i.*,
                CASE
                    WHEN i.id IN (SELECT unnest(v_gone)) THEN 'gone'
                    WHEN NOT i.locked THEN
                        coalesce((SELECT 'row_busy' FROM public.documents d WHERE d.id = i.id), 'gone')
                    WHEN i.id NOT IN (SELECT unnest(v_emptied)) THEN 'more'
                    WHEN i.outcome IS NULL THEN 'kept'
                    ELSE 'more'
                END AS state,
                -- Two events of one batch can cover one document.
                i.locked AND row_number() OVER (PARTITION BY i.id ORDER BY i.locked DESC, i.outcome IS NULL, i.n) = 1
                    AS counted
            FROM unnest(v_events, v_documents, v_outcomes, v_locked, v_has_locator, v_kbs, v_objects)
                WITH ORDINALITY i (event, id, outcome, locked, has_locator, kb, object, n)) d
    ), proofs AS (
        INSERT INTO cleanup_proofs (
            event, organization, actor, requested_at, claimed_at, cause, kind, subject, knowledge_base, erased, rows, outcome, object)
        SELECT r.*, 'document', p.id, p.kb, p.documents = 1, coalesce(p.chunks, 0), p.outcome,
            CASE WHEN p.outcome IS NOT NULL THEN p.object END
        FROM purged p, request_for(p.event, p.id) r WHERE p.documents = 1 OR p.chunks > 0 OR p.outcome IS NOT NULL)
    SELECT p.event, p.id, p.state, p.documents, p.chunks, p.outcome FROM purged p;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.purge_versions(
    p_versions uuid[], p_budget integer, p_until timestamptz, OUT states jsonb, OUT chunks jsonb)
LANGUAGE plpgsql AS $$
DECLARE
    v_locked uuid[] := ARRAY(
        SELECT v.id FROM public.document_versions v WHERE v.id = ANY (p_versions) FOR UPDATE SKIP LOCKED);
    v_unused uuid[] := ARRAY(SELECT id FROM unnest(v_locked) id WHERE NOT version_in_use(id));
    v_chunks record := delete_chunks(true, v_unused, p_budget, p_until);
BEGIN
    chunks := v_chunks.deleted;
    states := (
        SELECT jsonb_object_agg(id, CASE
            WHEN id IN (SELECT unnest(v_chunks.emptied)) THEN 'gone'
            WHEN id IN (SELECT unnest(v_unused)) THEN 'more'
            ELSE 'row_busy' END)
        FROM unnest(p_versions) id);
END $$;

-- Maps each KB that has no document left to its state.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.purge_knowledge_bases(p_kbs uuid[], p_budget integer)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_empty uuid[] := ARRAY(
        SELECT kb FROM unnest(p_kbs) kb
        WHERE NOT EXISTS (SELECT FROM public.documents d WHERE d.knowledge_base_id = kb OFFSET 0));
    -- A document that entered since, past a disabled guard, fails the delete on its foreign key.
    v_locked uuid[] := ARRAY(
        SELECT kb.id FROM public.knowledge_bases kb
        WHERE kb.id = ANY (v_empty) AND kb.lifecycle_state = 'deleted' FOR UPDATE SKIP LOCKED);
    v_gone boolean := cardinality(v_locked) = 0 OR delete_knowledge_base_rows(v_locked, least(p_budget, 4000));
BEGIN
    RETURN (
        SELECT jsonb_object_agg(id, CASE
            WHEN id NOT IN (SELECT unnest(v_locked)) THEN 'row_busy' WHEN v_gone THEN 'gone' ELSE 'more' END)
        FROM unnest(v_empty) id);
END $$;
