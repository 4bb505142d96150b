-- $1 names the tables whose content no login of ours needs, each with its schema.
SELECT l.login, l.job, r.oid IS NULL AS dropped,
    NOT has_schema_privilege(r.oid, 'knowledge_lifecycle', 'USAGE') OR EXISTS (
        SELECT FROM pg_proc p
        WHERE p.pronamespace = 'knowledge_lifecycle'::regnamespace
            AND p.proname = ANY (knowledge_lifecycle.routines_of(l.job))
            AND NOT has_function_privilege(r.oid, p.oid, 'EXECUTE')) AS lacking,
    EXISTS (
        SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE format('%I.%I', n.nspname, c.relname) = ANY ($1)
            AND has_any_column_privilege(r.oid, c.oid, 'SELECT')) AS reads_content
FROM knowledge_lifecycle.logins l LEFT JOIN pg_roles r ON r.rolname = l.login
ORDER BY 1, 2
