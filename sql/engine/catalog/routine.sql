-- A routine has no table. In its place stands a hash of what CREATE OR REPLACE cannot change.
SELECT encode(sha256(convert_to(
        concat_ws(' ', p.prokind, pg_get_function_arguments(p.oid), pg_get_function_result(p.oid)),
        'UTF8')), 'hex') AS relation,
    p.oid::regprocedure::text AS name, true AS usable, pg_get_functiondef(p.oid) AS definition
FROM pg_proc p
WHERE p.pronamespace = to_regnamespace('knowledge_lifecycle') AND p.prokind IN ('f', 'p')
