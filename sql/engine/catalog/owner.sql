-- The role that our routines are to run as. It is one of the tables' owners that can do all the work, or else this
-- login, which may be a member of several. A superuser serves only if no other role's triggers would then run as it.
WITH used AS (
    SELECT c.oid, c.relowner, c.relnamespace, c.relrowsecurity, c.relforcerowsecurity, t.privileges
    FROM knowledge_lifecycle.host_tables() t JOIN pg_class c ON c.oid = to_regclass(t.name)
), owners AS (
    SELECT r.oid, r.rolsuper, r.rolbypassrls, count(*) AS tables
    FROM used u JOIN pg_roles r ON r.oid = u.relowner GROUP BY 1, 2, 3
), fit (role, rank, tables) AS (
    SELECT o.oid, 1, o.tables FROM owners o
    WHERE NOT o.rolsuper AND pg_has_role(o.oid, 'USAGE') AND NOT EXISTS (
        SELECT FROM used u, unnest('SELECT'::text || u.privileges) privilege
        WHERE NOT has_table_privilege(o.oid, u.oid, privilege) OR NOT has_schema_privilege(o.oid, u.relnamespace, 'USAGE')
            OR u.relrowsecurity AND NOT o.rolbypassrls AND (u.relforcerowsecurity OR NOT pg_has_role(o.oid, u.relowner, 'USAGE')))
    UNION ALL
    SELECT r.oid, 2, 0 FROM pg_roles r WHERE r.rolname = current_user AND NOT r.rolsuper
    UNION ALL
    SELECT o.oid, 3, o.tables FROM owners o
    WHERE o.rolsuper AND NOT EXISTS (
        SELECT FROM used u JOIN owners other ON other.oid = u.relowner WHERE u.privileges <> '{}' AND NOT other.rolsuper)
)
SELECT f.role::regrole::text FROM fit f ORDER BY f.rank, f.tables DESC, f.role LIMIT 1
