-- A statement trigger captures deletes, and must fire under session_replication_role = replica too.
SELECT t.tgrelid::regclass::text AS relation, t.tgname::text AS name,
    t.tgenabled = 'A' OR t.tgenabled = 'O' AND t.tgtype & 1 = 1 AS usable,
    pg_get_triggerdef(t.oid) AS definition
FROM pg_trigger t
WHERE starts_with(t.tgname, 'reconciler_') AND t.tgparentid = 0
