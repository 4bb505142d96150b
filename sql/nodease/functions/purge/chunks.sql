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
    PERFORM require_deleted(v_deleted > 0 OR v_page = '{}');
    RETURN v_deleted;
END $$;

-- Counts the chunks of owners, in the order of their ids, from the index alone, and stops after `p_limit`.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.count_chunks(p_versions boolean, p_owners uuid[], p_limit integer)
RETURNS TABLE (owner uuid, chunks bigint) LANGUAGE sql STABLE AS $$
    SELECT s.id, count(*) FROM (
        (SELECT c.document_id FROM public.document_chunks c
            WHERE NOT p_versions AND c.document_id = ANY (p_owners) ORDER BY 1 LIMIT p_limit)
        UNION ALL
        (SELECT c.document_version_id FROM public.document_chunks c
            WHERE p_versions AND c.document_version_id = ANY (p_owners) ORDER BY 1 LIMIT p_limit)
    ) s (id) GROUP BY s.id
$$;

-- Deletes pages until about `p_budget` chunks are gone or `p_until` has passed. `deleted` maps owners to
-- counts; `emptied` lists those with no chunk left. Owners with more than a page come last, and take turns.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.delete_chunks(
    p_versions boolean, p_owners uuid[], p_budget integer, p_until timestamptz,
    OUT deleted jsonb, OUT emptied uuid[])
LANGUAGE plpgsql AS $$
DECLARE
    c_page CONSTANT integer := least(p_budget, 5000);
    v_waiting uuid[] := ARRAY(SELECT DISTINCT unnest(p_owners) ORDER BY 1);
    v_large uuid[] := '{}';
    v_total integer := 0;
    v_counts jsonb;
    v_cut uuid;
    v_fitting uuid[];
    v_count integer;
    v_deleted integer;
BEGIN
    deleted := '{}';
    emptied := '{}';
    -- It runs once even for no owner, so that a rehearsal with no items meets a lock or trigger on the whole table.
    LOOP
        IF v_large <> '{}' AND (v_waiting = '{}' OR clock_timestamp() > p_until) THEN
            v_count := delete_chunk_page(p_versions, v_large[1], c_page);
            v_counts := jsonb_build_object(v_large[1], v_count + as_count(deleted -> v_large[1]::text));
            emptied := emptied || CASE WHEN v_count = 0 THEN v_large[:1] END;
            v_large := v_large[2:] || CASE WHEN v_count > 0 THEN v_large[:1] END;
        ELSE
            -- The owner that holds the first chunk past a page is cut; those before it go whole.
            SELECT coalesce(jsonb_object_agg(c.owner, c.chunks), '{}'), coalesce(sum(c.chunks), 0),
                CASE WHEN sum(c.chunks) > c_page THEN max(c.owner::text COLLATE "C") END
            INTO v_counts, v_count, v_cut FROM count_chunks(p_versions, v_waiting, c_page + 1) c;
            v_fitting := coalesce(v_waiting[:array_position(v_waiting, v_cut) - 1], v_waiting);
            v_count := v_count - as_count(v_counts -> v_cut::text);
            v_counts := v_counts - coalesce(v_cut::text, '');
            v_waiting := v_waiting[cardinality(v_fitting) + 1:];
            IF v_cut IS NOT NULL AND v_count = 0 THEN
                v_large := v_large || v_cut;
                v_waiting := v_waiting[2:];
            END IF;

            IF p_versions THEN
                DELETE FROM public.document_chunks c WHERE c.document_version_id = ANY (v_fitting);
            ELSE
                DELETE FROM public.document_chunks c WHERE c.document_id = ANY (v_fitting);
            END IF;
            GET DIAGNOSTICS v_deleted = ROW_COUNT;
            IF v_deleted <> v_count THEN
                PERFORM require_deleted(NOT EXISTS (SELECT FROM count_chunks(p_versions, v_fitting, 1)));
                RAISE serialization_failure USING MESSAGE = 'someone else deleted chunks after we counted them';
            END IF;
            emptied := emptied || v_fitting;
        END IF;

        deleted := deleted || v_counts;
        v_total := v_total + v_count;
        EXIT WHEN v_waiting || v_large = '{}' OR v_total >= p_budget OR v_total > 0 AND clock_timestamp() > p_until;
    END LOOP;
END $$;
