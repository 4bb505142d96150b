-- What the generated capture functions call, in the application's transactions, and what stands for a captured row.

-- For a `vectors` rule, whose claim has its store before a slash. All keys of one collection start with the same 12 digits.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.records_key(p_claim text, p_collection text, p_digest text)
RETURNS uuid LANGUAGE sql IMMUTABLE AS $$
    SELECT (left(md5(split_part(p_claim, '/', 1) || p_collection), 12) || left(md5(p_claim || p_digest), 20))::uuid
$$;

-- Items that claim the same object, the same rows of a table or the same records of a store have the same key.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.item_key(p_claim text, p_rendered text[])
RETURNS uuid LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_claim IS NULL THEN knowledge_lifecycle.locator_key(p_rendered[1])
        WHEN strpos(p_claim, '/') > 0 THEN knowledge_lifecycle.records_key(p_claim, p_rendered[1], md5(array_to_string(p_rendered, chr(31))))
        ELSE md5(p_claim || p_rendered::text)::uuid END
$$;

-- What stands for a row in proofs. One without a key is known by all that its rules render.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.row_subject(p_table text, p_key text, p_rendered text[])
RETURNS uuid LANGUAGE sql STABLE AS $$
    SELECT md5(p_table || coalesce(' key ' || p_key, ' rendered ' || p_rendered::text))::uuid
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.capture_cause()
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN current_setting('knowledge_lifecycle.purging', true) = 'on' THEN 'chain' ELSE 'statement' END
$$;

-- It asks the live catalog, which a query would see as it was when the transaction began.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.has_column(p_relation oid, p_column name)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN has_column_privilege(p_relation, p_column::text, 'SELECT') IS NOT NULL;
EXCEPTION WHEN undefined_column THEN
    RETURN false;
END $$;

-- What a column of the model is called now, or NULL if it is gone. A restore can give the columns other numbers. The
-- table then has another oid, or else the number leads to a column that we know by its own name.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.current_name(
    t knowledge_lifecycle.model_tables, p_relation oid, p_column name)
RETURNS name LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_name name;
BEGIN
    IF has_column(p_relation, p_column) THEN
        RETURN p_column;
    ELSIF t.relation IN (p_relation, pg_partition_root(p_relation)) THEN
        v_name := (pg_identify_object_as_address(
            'pg_class'::regclass, t.relation, array_position(t.all_columns, p_column))).object_names[3];
    END IF;
    RETURN CASE WHEN v_name <> ALL (t.all_columns) AND has_column(p_relation, v_name) THEN v_name END;
END $$;

-- Only proofs need the key, so cleanup goes on when it is renamed or dropped.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.current_key(t knowledge_lifecycle.model_tables)
RETURNS name LANGUAGE sql STABLE AS $$
    SELECT knowledge_lifecycle.current_name(t, to_regclass(t.name), t.key) WHERE t.key IS NOT NULL
$$;

-- The columns of the model, under the names that it has for them, as a select list for `t`. One that is gone reads as
-- NULL, so only the rules that use it are left out.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.captured_columns(t knowledge_lifecycle.model_tables, p_relation oid)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT string_agg(format('%s AS %I', coalesce('t.' || quote_ident(current_name(t, p_relation, c)), 'NULL::gone_column'), c), ', ')
        FROM unnest(array_remove(t.columns, t.key) || t.key) c WHERE c IS NOT NULL);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.can_read_rows(p_relation oid)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT has_table_privilege(p_relation, 'SELECT') AND (
        SELECT has_schema_privilege(c.relnamespace, 'USAGE') FROM pg_class c WHERE c.oid = p_relation) IS NOT FALSE
$$;

-- The statement that captures a TRUNCATE, a change to a table whose columns are not the model's any more, or with
-- `p_by_row` the change of the row $1 to $2.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.capture_statement(p_table text, p_relation oid, p_operation text, p_by_row boolean)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    t model_tables := (SELECT m FROM model_tables m WHERE m.identity = p_table);
    v_select text := 'SELECT ' || captured_columns(t, p_relation);
    v_record text := CASE p_operation WHEN 'UPDATE' THEN t.on_update ELSE t.on_delete END;
    -- Each partition's trigger captures its own rows of a TRUNCATE.
    v_old text := CASE WHEN p_by_row THEN '(SELECT ($1).*)' WHEN p_operation = 'TRUNCATE' THEN 'ONLY ' || p_relation::regclass
        ELSE 'old_rows' END;
    v_new text := CASE WHEN p_by_row THEN '(SELECT ($2).*)' ELSE 'new_rows' END;
BEGIN
    IF v_record IS NULL THEN
        RETURN 'SELECT';
    ELSIF p_operation = 'TRUNCATE' AND NOT can_read_rows(p_relation) THEN
        -- The table has a new owner, whose TRUNCATE must work although we cannot see what it removes.
        v_select := 'SELECT ' || captured_columns(t, NULL);
        v_old := '(SELECT WHERE false)';
    END IF;
    RETURN 'WITH ' || concat_ws(', ',
        format('old_rows AS (%s FROM %s t)', v_select, v_old),
        CASE WHEN p_operation = 'UPDATE' THEN format('new_rows AS (%s FROM %s t)', v_select, v_new) END,
        CASE WHEN p_operation = 'TRUNCATE' THEN truncate_gap_clause(t, p_relation) END,
        format('cause (name, provisional) AS (SELECT %L::text, %s)',
            CASE p_operation WHEN 'TRUNCATE' THEN 'truncate' ELSE capture_cause() END,
            CASE WHEN p_by_row THEN format('(SELECT row_hash(%L, ROW(o.*)::text) FROM old_rows o)', p_table) ELSE 'NULL::uuid' END),
        v_record);
END $$;

-- For a table that `unless` or `unless_mentioned` names. The event has no items. While it waits for approval, so do
-- those rules.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.note_truncate()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
DECLARE
    -- An older snapshot may not show the rows that are about to go.
    v_loses_rows boolean := current_setting('transaction_isolation') <> 'read committed' OR row_security_active(TG_RELID)
        OR NOT can_read_rows(TG_RELID);
BEGIN
    IF TG_NARGS > 1 AND NOT is_part_of(TG_ARGV[0], TG_RELID) THEN
        RETURN NULL;
    ELSIF NOT v_loses_rows THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s)', TG_RELID::regclass) INTO v_loses_rows;
    END IF;
    INSERT INTO cleanup_events (id, organization_id, source, rows, items, cause, needs_approval, status, safe_reason_code, next_retry_at)
    SELECT gen_random_uuid(), '', coalesce((SELECT t.name FROM model_tables t WHERE t.identity = TG_ARGV[0]), TG_ARGV[0]), 0, 0,
        'truncate', true, 'retry_scheduled', 'awaiting_approval', 'infinity'
    WHERE v_loses_rows;
    RETURN NULL;
END $$;
