-- The host's triggers on the tables named in $1, each with its schema, whose functions use their caller's search_path.
SELECT array_agg(DISTINCT t.tgname::text)
FROM pg_trigger t
JOIN pg_class c ON c.oid = t.tgrelid
JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_proc p ON p.oid = t.tgfoid
WHERE format('%I.%I', n.nspname, c.relname) = ANY ($1) AND t.tgenabled IN ('O', 'A')
    AND p.pronamespace NOT IN ('pg_catalog'::regnamespace, 'knowledge_lifecycle'::regnamespace)
    AND NOT EXISTS (SELECT FROM pg_options_to_table(p.proconfig) s WHERE s.option_name = 'search_path')
