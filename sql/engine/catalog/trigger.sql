SELECT t.tgrelid::regclass::text AS relation, t.tgname::text AS name, t.tgenabled IN ('O', 'A') AS usable,
    pg_get_triggerdef(t.oid) AS definition
FROM pg_trigger t
WHERE starts_with(t.tgname, 'reconciler_') AND t.tgparentid = 0
