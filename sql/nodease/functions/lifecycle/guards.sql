-- The functions behind triggers.toml. They run for every row that the host writes, so each first lets the common case
-- go with one comparison. That comparison fails after its column is renamed, and in a session that was open while the
-- column was retyped. The host's write must not fail with it, so the full check reads the row as JSON.

-- If the column was renamed, any column may be the one.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.row_has(p_row jsonb, p_column text, p_value text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_row ? p_column THEN p_row ->> p_column = p_value
        ELSE jsonb_path_exists(p_row, 'strict $.* ? (@ == $value)', jsonb_build_object('value', p_value)) END
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.row_changed(p_old jsonb, p_new jsonb, VARIADIC p_columns text[])
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT bool_or(coalesce(p_old -> name, p_old) IS DISTINCT FROM coalesce(p_new -> name, p_new))
    FROM unnest(p_columns) name
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.guard_hidden_document()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    BEGIN
        IF OLD.status <> 'delete_pending' OR current_setting('knowledge_lifecycle.purging', true) = 'on' THEN
            RETURN NULL;
        END IF;
    EXCEPTION WHEN undefined_column OR datatype_mismatch THEN
    END;
    IF current_setting('knowledge_lifecycle.purging', true) IS DISTINCT FROM 'on'
        AND row_has(to_jsonb(OLD), 'status', 'delete_pending')
        AND row_changed(to_jsonb(OLD), to_jsonb(NEW), 'id', 'status', 'knowledge_base_id', 'file_path')
    THEN
        PERFORM refuse('resource.deleted', TG_NAME);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.guard_document_entry()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
DECLARE
    v_deleted boolean;
BEGIN
    BEGIN
        IF NEW.knowledge_base_id = OLD.knowledge_base_id THEN
            RETURN NULL;
        END IF;
        -- Waits for a KB delete in progress, which holds the row FOR UPDATE, and then reads what it wrote.
        PERFORM FROM public.knowledge_bases kb
        WHERE kb.id = NEW.knowledge_base_id AND kb.lifecycle_state <> 'deleted' FOR KEY SHARE;
        IF FOUND THEN
            RETURN NULL;
        END IF;
    EXCEPTION WHEN undefined_column OR datatype_mismatch THEN
    END;
    SELECT row_has(to_jsonb(kb), 'lifecycle_state', 'deleted') INTO v_deleted
    FROM public.knowledge_bases kb WHERE kb.id = (to_jsonb(NEW) ->> 'knowledge_base_id')::uuid FOR KEY SHARE;
    IF v_deleted AND row_changed(to_jsonb(OLD), to_jsonb(NEW), 'knowledge_base_id') THEN
        PERFORM refuse('resource.deleted', TG_NAME);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.guard_deleted_kb()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    BEGIN
        IF OLD.lifecycle_state <> 'deleted' OR current_setting('knowledge_lifecycle.purging', true) = 'on' THEN
            RETURN NULL;
        END IF;
    EXCEPTION WHEN undefined_column OR datatype_mismatch THEN
    END;
    IF current_setting('knowledge_lifecycle.purging', true) IS DISTINCT FROM 'on'
        AND row_has(to_jsonb(OLD), 'lifecycle_state', 'deleted')
        AND row_changed(to_jsonb(OLD), to_jsonb(NEW), 'id', 'lifecycle_state', 'organization_id')
    THEN
        PERFORM refuse('resource.deleted', TG_NAME);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.guard_active_version()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
DECLARE
    v_version uuid;
BEGIN
    BEGIN
        IF NEW.active_document_version_id IS NULL OR NEW.active_document_version_id = OLD.active_document_version_id THEN
            RETURN NULL;
        END IF;
    EXCEPTION WHEN undefined_column OR datatype_mismatch THEN
    END;
    v_version := to_jsonb(NEW) ->> 'active_document_version_id';
    IF v_version IS NULL OR v_version::text = to_jsonb(OLD) ->> 'active_document_version_id' THEN
        RETURN NULL;
    END IF;
    IF row_has(to_jsonb(NEW), 'lifecycle_state', 'deleted') OR EXISTS (
        SELECT FROM public.documents d
        WHERE d.id = (
                SELECT (to_jsonb(v) ->> 'legacy_document_id')::uuid FROM public.document_versions v WHERE v.id = v_version)
            AND row_has(to_jsonb(d), 'status', 'delete_pending'))
    THEN
        PERFORM refuse('resource.deleted', TG_NAME);
    END IF;
    RETURN NULL;
END $$;
