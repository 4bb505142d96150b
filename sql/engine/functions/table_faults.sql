-- Whether logical replication writes to the table or to one of its partitions. That fires no statement trigger.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_subscribed(p_table oid)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_subscription_rel s WHERE p_table IN (s.srrelid, pg_partition_root(s.srrelid)));
END $$;

-- What keeps our functions from reading all rows of a table, and from using these privileges and columns.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.table_faults(p_table text, p_privileges text[], p_columns name[])
RETURNS SETOF text LANGUAGE sql STABLE AS $$
    SELECT f.fault FROM (SELECT to_regclass(p_table) OFFSET 0) t (id), LATERAL (
        SELECT format('The table %s is missing.', p_table) WHERE t.id IS NULL
        UNION ALL
        SELECT format('Row security can hide rows of %s from %s, which owns our functions.', p_table, current_user)
        WHERE row_security_active(t.id::oid)
        UNION ALL
        SELECT format('This database is a logical replication subscriber for %s.', p_table)
        WHERE knowledge_lifecycle.is_subscribed(t.id)
        UNION ALL
        SELECT format('%s lacks the %s privilege on %s.', current_user, privilege, p_table)
        FROM unnest('SELECT'::text || p_privileges) privilege WHERE NOT has_table_privilege(t.id, privilege)
        UNION ALL
        SELECT format('The column %s.%I is missing.', p_table, name) FROM unnest(p_columns) name
        WHERE t.id IS NOT NULL AND name <> ALL (ARRAY(SELECT a.attname FROM pg_attribute a WHERE a.attrelid = t.id))
    ) f (fault)
$$;
