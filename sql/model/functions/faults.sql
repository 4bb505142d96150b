-- How the database differs from the model, as sentences for an operator. Any of these would blind the re-checks.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_faults()
RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT fault FROM model_tables t, table_faults(t.name, t.privileges, t.columns) fault;

    -- A restore can renumber the columns, and then gives the table another oid.
    RETURN QUERY
    SELECT format('The column %s.%I has been replaced by another of that name.', t.name, a.attname)
    FROM model_tables t, LATERAL (
        SELECT a.attname, a.attnum FROM pg_attribute a WHERE a.attrelid = t.relation AND a.attname = ANY (t.columns) OFFSET 0) a
    WHERE t.relation = to_regclass(t.name) AND t.all_columns[a.attnum] IS DISTINCT FROM a.attname;

    RETURN QUERY
    SELECT format('The model was compiled when %s %s, and that has changed.', b.name, b.fact) FROM broken_assumptions() b;

    RETURN QUERY
    SELECT format('The foreign table %s is a part of %s, and its deletes cannot be seen.', part, t.name)
    FROM model_tables t, foreign_parts(to_regclass(t.name)) part;

    RETURN QUERY SELECT * FROM trigger_faults();

    RETURN QUERY
    SELECT format('The index %s on %s is missing or invalid.', d.name, d.relation)
    FROM installed_definitions d, to_regclass(d.relation) relation
    -- Partitions come, go and reuse names. One without its index is only slow.
    WHERE d.kind = 'index' AND relation.relation IS NOT NULL AND CASE
        WHEN EXISTS (
            SELECT FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
            WHERE i.indrelid = relation.relation AND c.relname = d.name::name AND i.indisvalid OFFSET 0) THEN d.stale
        ELSE d.relation IN (SELECT t.name FROM model_tables t) END;

    RETURN QUERY
    SELECT '`migrate` has not finished bringing the pending deletes up to the new model.'
    FROM declared_model m WHERE m.carried_over IS DISTINCT FROM m.revision;
END $$;

-- The partitions and inheritance children of a table, at any depth. It takes no lock.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.parts_of(p_relation oid)
RETURNS SETOF oid LANGUAGE sql STABLE AS $$
    WITH RECURSIVE parts (relation) AS (
        SELECT i.inhrelid FROM pg_inherits i WHERE i.inhparent = p_relation
        UNION
        SELECT child.inhrelid FROM parts p, LATERAL (SELECT i.inhrelid FROM pg_inherits i WHERE i.inhparent = p.relation OFFSET 0) child)
    SELECT p.relation FROM parts p
$$;

-- A partition needs either its own triggers or its parent's row trigger. Everything else needs them all.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.trigger_faults()
RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT format('The trigger %s on %s is missing, or is not enabled always.', needed, c.oid::regclass)
    FROM model_tables t,
        LATERAL (SELECT to_regclass(t.name)::oid UNION ALL SELECT * FROM parts_of(to_regclass(t.name))) member (id),
        LATERAL (
            SELECT c.oid, c.relkind, c.relispartition,
                ARRAY(SELECT g.tgname FROM pg_trigger g WHERE g.tgrelid = c.oid AND g.tgenabled = 'A') AS enabled
            FROM pg_class c WHERE c.oid = member.id OFFSET 0) c,
        unnest(t.triggers) needed
    WHERE t.triggers <> '{}' AND needed <> ALL (c.enabled) AND CASE
        WHEN needed = 'reconciler_capture_row' THEN c.relkind = 'p'
        ELSE NOT (c.relispartition AND c.relkind <> 'f' AND 'reconciler_capture_row' = ANY (c.enabled)) END;
END $$;
