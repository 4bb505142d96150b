-- The host's triggers on the tables named in $1 whose functions use their caller's search_path.
SELECT array_agg(DISTINCT t.tgname::text)
FROM pg_trigger t
JOIN pg_class c ON c.oid = t.tgrelid
JOIN pg_proc p ON p.oid = t.tgfoid
WHERE c.relnamespace = 'public'::regnamespace AND c.relname = ANY ($1) AND t.tgenabled IN ('O', 'A')
    AND p.pronamespace NOT IN ('pg_catalog'::regnamespace, 'knowledge_lifecycle'::regnamespace)
    AND NOT EXISTS (SELECT FROM pg_options_to_table(p.proconfig) s WHERE s.option_name = 'search_path')
