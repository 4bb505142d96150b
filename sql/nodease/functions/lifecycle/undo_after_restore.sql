-- A backup can show a delete as waiting that has been carried out since. Undoing that would bring back a document
-- without its file, so an undo needs to know that no other database can have removed it.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.require_files_in_place(p_event uuid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    d cleanup_deletes := (SELECT d FROM cleanup_deletes d WHERE d.event = p_event);
    -- The journal holds no files, and may be in use no more.
    v_stores text[] := ARRAY(SELECT o.name FROM store_owners o WHERE o.name <> 'journal');
    v_this_run boolean := d.run IS NOT DISTINCT FROM database_run();
BEGIN
    IF d.state IS DISTINCT FROM 'waiting' THEN
        RETURN;
    ELSIF is_in_doubt(d) THEN
        PERFORM refuse('resource.deleted', 'files_not_seen');
    ELSIF v_this_run AND NOT is_original() THEN
        -- A copy's own delete, of which the original knows nothing.
        RETURN;
    ELSIF v_stores && ARRAY(SELECT stores_not_ours()) OR v_stores = '{}' AND NOT is_original() THEN
        PERFORM refuse('resource.deleted', 'store_not_ours');
    ELSIF NOT v_this_run AND NOT markers_agree(v_stores) THEN
        -- From inside, a restart looks the same as the start of a restored snapshot.
        PERFORM refuse('resource.deleted', 'stores_not_checked');
    END IF;
END $$;

-- Whether a store has changed hands since the delete's files were last known to be there.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_in_doubt(d knowledge_lifecycle.cleanup_deletes)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT d.state = 'waiting' AND (coalesce(d.files_seen_at, d.at) < i.adopted_at) IS TRUE FROM knowledge_lifecycle.installation i
$$;

-- The next such deletes, each with the locators of the documents that its undo would bring back.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.deletes_in_doubt(p_after text, p_size integer)
RETURNS TABLE (event uuid, locators text[])
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT d.event, ARRAY(
        SELECT doc.file_path::text
        FROM jsonb_each(d.before -> 'documents') status, jsonb_array_elements_text(status.value) hidden (id)
        JOIN public.documents doc ON doc.id = hidden.id::uuid WHERE doc.file_path <> '')
    FROM cleanup_deletes d WHERE d.event > p_after::uuid AND is_in_doubt(d) ORDER BY d.event LIMIT p_size
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.note_files_seen(p_events text[])
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    UPDATE cleanup_deletes d SET files_seen_at = clock_timestamp() WHERE d.event = ANY (p_events::uuid[]);
    RETURN true;
END $$;
