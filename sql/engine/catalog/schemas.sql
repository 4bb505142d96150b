-- The schemas of this session's search_path. One is trusted if only roles that already control the host's tables
-- ($1 is one of them) can create objects in it. Any other role could plant a function for ours to call.
SELECT quote_ident(n.nspname) AS name,
    NOT has_schema_privilege('public', n.oid, 'CREATE') AND NOT EXISTS (
        SELECT FROM pg_roles r
        WHERE has_schema_privilege(r.oid, n.oid, 'CREATE') AND r.rolname <> 'pg_database_owner' AND NOT EXISTS (
            SELECT FROM (
                SELECT nspowner FROM pg_namespace WHERE nspname = 'knowledge_lifecycle'
                UNION SELECT datdba FROM pg_database WHERE datname = current_database()
                UNION SELECT relowner FROM pg_class WHERE oid = to_regclass($1)
            ) owners (id)
            WHERE pg_has_role(r.oid, owners.id, 'MEMBER'))) AS trusted
FROM unnest(current_schemas(false)) WITH ORDINALITY path (name, position)
JOIN pg_namespace n ON n.nspname = path.name
WHERE n.nspname !~ '^pg_' AND n.nspname <> 'knowledge_lifecycle'
ORDER BY path.position
