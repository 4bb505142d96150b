-- The functions behind triggers.sql.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.guard_refuse()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    PERFORM refuse('resource.deleted', TG_NAME);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.guard_hidden_document()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    IF (NEW.id, NEW.status, NEW.knowledge_base_id, NEW.file_path)
            IS DISTINCT FROM (OLD.id, OLD.status, OLD.knowledge_base_id, OLD.file_path)
        AND current_setting('knowledge_lifecycle.purging', true) IS DISTINCT FROM 'on'
    THEN
        PERFORM refuse('resource.deleted', TG_NAME);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.guard_document_entry()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
DECLARE
    v_state text;
BEGIN
    -- Waits for a KB delete in progress, which holds the row FOR UPDATE, and then reads what it wrote.
    SELECT kb.lifecycle_state INTO v_state
    FROM public.knowledge_bases kb WHERE kb.id = NEW.knowledge_base_id FOR KEY SHARE;
    IF v_state = 'deleted' THEN
        PERFORM refuse('resource.deleted', TG_NAME);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.guard_active_version()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    IF NEW.lifecycle_state = 'deleted' OR EXISTS (
        SELECT FROM public.document_versions v JOIN public.documents d ON d.id = v.legacy_document_id
        WHERE v.id = NEW.active_document_version_id AND d.status = 'delete_pending')
    THEN
        PERFORM refuse('resource.deleted', TG_NAME);
    END IF;
    RETURN NULL;
END $$;
