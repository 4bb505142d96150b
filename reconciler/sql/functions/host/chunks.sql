-- Deleting chunks in bounded amounts. An owner is a document or, with `p_versions`, a version.
-- The caller holds the owners FOR UPDATE, so no chunk can be added meanwhile.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.chunks_of(p_versions boolean, p_owner uuid)
RETURNS SETOF uuid LANGUAGE sql STABLE AS $$
    (SELECT c.id FROM public.document_chunks c WHERE NOT p_versions AND c.document_id = p_owner
        ORDER BY c.parent_chunk_id IS NULL)
    UNION ALL
    SELECT c.id FROM public.document_chunks c WHERE p_versions AND c.document_version_id = p_owner
$$;

-- One page of an owner that has more. Children go with their parents or before them: a parent that went
-- first would have the foreign key rewrite all its children, however many, in this transaction.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_chunk_page(p_versions boolean, p_owner uuid, p_size integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_page uuid[] := ARRAY(SELECT * FROM chunks_of(p_versions, p_owner) LIMIT p_size);
    v_parents uuid[] := v_page;
    v_deleted integer;
BEGIN
    FOR generation IN 1..8 LOOP
        v_parents := ARRAY(
            SELECT c.id FROM public.document_chunks c
            WHERE c.parent_chunk_id = ANY (v_parents) AND c.id NOT IN (SELECT unnest(v_page))
                AND CASE WHEN p_versions THEN c.document_version_id ELSE c.document_id END = p_owner
            LIMIT p_size);
        EXIT WHEN cardinality(v_parents) = 0;
        v_page := CASE WHEN cardinality(v_parents) = p_size THEN v_parents ELSE v_page || v_parents END;
    END LOOP;

    DELETE FROM public.document_chunks c
    WHERE c.id = ANY (v_page) AND CASE WHEN p_versions THEN c.document_version_id ELSE c.document_id END = p_owner;
    GET DIAGNOSTICS v_deleted = ROW_COUNT;
    PERFORM require_deleted(v_deleted > 0);
    RETURN v_deleted;
END $$;

-- Deletes pages until about `p_budget` chunks are gone or `p_until` has passed. `deleted` maps owners to
-- counts; `emptied` lists those with no chunk left.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_chunks(
    p_versions boolean, p_owners uuid[], p_budget integer, p_until timestamptz,
    OUT deleted jsonb, OUT emptied uuid[])
LANGUAGE plpgsql AS $$
DECLARE
    c_page CONSTANT integer := least(p_budget, 2000);
    v_queue uuid[] := p_owners;
    v_total integer := 0;
    v_fitting integer;
    v_counts jsonb;
    v_count integer;
BEGIN
    deleted := '{}';
    emptied := '{}';
    WHILE cardinality(v_queue) > 0 LOOP
        -- The owners before the one that holds the first chunk past a page.
        v_fitting := coalesce((
            SELECT o.n - 1
            FROM unnest(v_queue) WITH ORDINALITY o (id, n),
                LATERAL (SELECT FROM chunks_of(p_versions, o.id) LIMIT c_page + 1) c
            OFFSET c_page LIMIT 1), cardinality(v_queue));

        IF v_fitting = 0 THEN
            v_count := delete_chunk_page(p_versions, v_queue[1], c_page);
            v_counts := jsonb_build_object(v_queue[1], v_count + as_count(deleted -> v_queue[1]::text));
            -- To the back, so that one large owner does not use up the time of the others.
            v_queue := v_queue[2:] || v_queue[1];
        ELSE
            WITH of_documents AS (
                DELETE FROM public.document_chunks c
                WHERE NOT p_versions AND c.document_id = ANY (v_queue[:v_fitting]) RETURNING c.document_id
            ), of_versions AS (
                DELETE FROM public.document_chunks c
                WHERE p_versions AND c.document_version_id = ANY (v_queue[:v_fitting])
                RETURNING c.document_version_id)
            SELECT coalesce(jsonb_object_agg(g.id, g.n + as_count(deleted -> g.id::text)), '{}'),
                coalesce(sum(g.n), 0)
            INTO v_counts, v_count
            FROM (
                SELECT gone.id, count(*) FROM (TABLE of_documents UNION ALL TABLE of_versions) gone (id) GROUP BY 1
            ) g (id, n);
            emptied := emptied || v_queue[:v_fitting];
            v_queue := v_queue[v_fitting + 1:];
        END IF;

        deleted := deleted || v_counts;
        v_total := v_total + v_count;
        EXIT WHEN v_total >= p_budget OR clock_timestamp() > p_until;
    END LOOP;
END $$;
