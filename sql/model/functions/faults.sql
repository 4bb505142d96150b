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
    WITH RECURSIVE family (relation, triggers) AS (
        SELECT to_regclass(t.name)::oid, t.triggers FROM model_tables t WHERE t.triggers <> '{}'
        UNION ALL
        SELECT child.inhrelid, f.triggers
        FROM family f, LATERAL (SELECT i.inhrelid FROM pg_inherits i WHERE i.inhparent = f.relation OFFSET 0) child)
    SELECT format('The trigger %s on %s is missing, or is not enabled always.', name, f.relation::regclass)
    FROM family f, unnest(f.triggers) name
    WHERE f.relation IS NOT NULL AND NOT EXISTS (
        SELECT FROM pg_trigger g WHERE g.tgrelid = f.relation AND g.tgname = name AND g.tgenabled = 'A' OFFSET 0);

    RETURN QUERY
    SELECT format('%s has become part of another table, and deletes through that one are not captured.', t.name)
    FROM model_tables t
    WHERE t.declared AND EXISTS (SELECT FROM pg_inherits i WHERE i.inhrelid = to_regclass(t.name) OFFSET 0);

    RETURN QUERY
    SELECT format('The index %s on %s is missing or invalid.', d.name, d.relation)
    FROM installed_definitions d, to_regclass(d.relation) relation
    -- A partition may be dropped, and takes its index along.
    WHERE d.kind = 'index' AND relation.relation IS NOT NULL AND NOT EXISTS (
        SELECT FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
        WHERE i.indrelid = relation.relation AND c.relname = d.name::name AND i.indisvalid OFFSET 0);
END $$;
