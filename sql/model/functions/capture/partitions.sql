-- PostgreSQL gives a new partition its parent's row triggers, but no statement trigger. So a row trigger captures
-- there until the daemon has given the partition triggers of its own.

-- False once a partition or a child has left the table, although it keeps its triggers.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_part_of(p_table text, p_relation oid)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    t model_tables := (SELECT m FROM model_tables m WHERE m.identity = p_table);
    v_named oid := to_regclass(t.name);
BEGIN
    -- The function asks the live catalog, which a query sees as it was when the transaction began.
    RETURN t.name IS NULL OR EXISTS (
        WITH RECURSIVE above (relation) AS (
            SELECT p_relation UNION SELECT a.relid::oid FROM pg_partition_ancestors(p_relation) a
            UNION
            SELECT i.inhparent FROM above a JOIN pg_inherits i ON i.inhrelid = a.relation
            JOIN pg_class parent ON parent.oid = i.inhparent AND parent.relkind = 'r')
        SELECT FROM above a WHERE a.relation <> p_relation AND (a.relation IN (v_named, t.relation) OR v_named IS NULL));
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.row_hash(p_table text, p_row text)
RETURNS uuid LANGUAGE sql AS $$ SELECT md5(pg_current_xact_id() || p_table || p_row)::uuid $$;

-- Any login could put it on a table of its own, where it must record nothing. Only the owner can add a partition.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.capture_row()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET jit = off AS $$
DECLARE
    v_unchanged boolean;
BEGIN
    IF NOT EXISTS (
        SELECT FROM model_tables t, pg_partition_ancestors(TG_RELID) a
        WHERE t.identity = TG_ARGV[0] AND a.relid <> TG_RELID AND a.relid IN (to_regclass(t.name), t.relation))
    THEN
        RETURN NULL;
    ELSIF TG_OP = 'UPDATE' THEN
        EXECUTE format('SELECT (SELECT ROW(o.*)::text FROM (SELECT %1$s FROM (SELECT ($1).*) t) o)
                = (SELECT ROW(n.*)::text FROM (SELECT %1$s FROM (SELECT ($2).*) t) n)',
            (SELECT captured_columns(t, TG_RELID) FROM model_tables t WHERE t.identity = TG_ARGV[0]))
        INTO v_unchanged USING OLD, NEW;
    END IF;
    IF v_unchanged IS NOT TRUE THEN
        PERFORM set_config('knowledge_lifecycle.provisional', 'on', true);
        PERFORM set_config('knowledge_lifecycle.chained', 'on', true) WHERE capture_cause() = 'chain';
        EXECUTE capture_statement(TG_ARGV[0], TG_RELID, TG_OP, true) USING OLD, NEW;
    END IF;
    RETURN NULL;
END $$;

-- A statement that names the parent fires both kinds of trigger, and the statement's comes last. This withdraws what
-- the row trigger has captured of the same rows.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.withdrawal_statement(p_table text, p_relation oid)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format(
        'DELETE FROM captures c WHERE c.provisional IN (SELECT row_hash(%L, ROW(o.*)::text) FROM (SELECT %s FROM old_rows t) o)',
        p_table, (SELECT knowledge_lifecycle.captured_columns(t, p_relation) FROM knowledge_lifecycle.model_tables t WHERE t.identity = p_table))
$$;

-- Gives a partition what `migrate` would. An index is only built while the partition is small, because the
-- application's writes wait for that.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.equip_partition(t knowledge_lifecycle.model_tables, p_part regclass)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_name text := (pg_identify_object('pg_class'::regclass, p_part, 0)).identity;
    v_leaf boolean := (SELECT c.relkind = 'r' FROM pg_class c WHERE c.oid = p_part);
    v_trigger record;
    v_definition text;
BEGIN
    FOR v_trigger IN SELECT * FROM jsonb_to_recordset(t.for_parts -> 'triggers') AS (name text, event text, action text) LOOP
        EXECUTE format('CREATE OR REPLACE TRIGGER %I %s ON %s %s', v_trigger.name, v_trigger.event, v_name, v_trigger.action);
        EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', v_name, v_trigger.name);
    END LOOP;
    IF v_leaf AND 'reconciler_capture_row' = ANY (t.triggers) THEN
        EXECUTE format('ALTER TABLE ONLY %s DISABLE TRIGGER reconciler_capture_row', v_name);
    END IF;
    FOR v_definition IN SELECT jsonb_array_elements_text(t.for_parts -> 'indexes') WHERE v_leaf AND pg_relation_size(p_part) < 4e6 LOOP
        EXECUTE format('CREATE INDEX IF NOT EXISTS %I ON %s %s', part_index(v_name, v_definition), v_name, v_definition);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.part_index(p_part text, p_definition text)
RETURNS name LANGUAGE sql IMMUTABLE AS $$ SELECT ('ix_reconciler_' || left(md5(p_part || p_definition), 16))::name $$;

-- The partitions that still depend on their parent's row trigger, or that lack an index and are small enough to get it.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.new_partitions()
RETURNS TABLE (parent knowledge_lifecycle.model_tables, part regclass) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT t, c.oid::regclass FROM model_tables t, parts_of(to_regclass(t.name)) p (id), LATERAL (
        SELECT c.oid, c.relkind, c.relpages, (pg_identify_object('pg_class'::regclass, c.oid, 0)).identity FROM pg_class c
        WHERE c.oid = p.id AND c.relispartition AND c.relkind IN ('r', 'p') AND pg_has_role(c.relowner, 'USAGE') OFFSET 0) c
    WHERE t.for_parts IS NOT NULL AND (
        NOT ARRAY(SELECT g.tgname FROM pg_trigger g WHERE g.tgrelid = c.oid) @> t.triggers
        OR c.relkind = 'r' AND EXISTS (
            SELECT FROM pg_trigger g WHERE g.tgrelid = c.oid AND g.tgname = 'reconciler_capture_row' AND g.tgenabled = 'A')
        OR c.relkind = 'r' AND t.triggers = '{}' AND c.relpages < 400 AND EXISTS (
            SELECT FROM jsonb_array_elements_text(t.for_parts -> 'indexes') definition WHERE NOT EXISTS (
                SELECT FROM pg_class i WHERE i.relname = part_index(c.identity, definition) OFFSET 0)));
END $$;

-- Equips one new partition, and returns whether there may be more. A fault is left for `migrate` and a person to see.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.adopt_partition()
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_new record;
BEGIN
    PERFORM make_way_for_foreign_parts();
    -- At random, so that one that is always in use does not keep the others waiting.
    SELECT * INTO v_new FROM new_partitions() ORDER BY random() LIMIT 1;
    IF NOT FOUND OR EXISTS (SELECT FROM host_faults()) THEN
        RETURN false;
    END IF;
    -- An earlier TRUNCATE is a gap, and our own change of its triggers is none.
    PERFORM note_gaps();
    PERFORM equip_partition(v_new.parent, v_new.part);
    PERFORM remember_equipped(v_new.part);
    RETURN v_new.part NOT IN (SELECT n.part FROM new_partitions() n);
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    RETURN false;
END $$;
