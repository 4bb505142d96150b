-- `run` is the database_run() that accepted the delete, and `files_seen_at` when its files were last found in place.
ALTER TABLE knowledge_lifecycle.cleanup_deletes ADD run bigint, ADD files_seen_at timestamptz;

-- A copy of the oldest schema has no record of ours in common with its original, but it has the first organization.
UPDATE knowledge_lifecycle.installation i SET id = md5(o.id::text || extract(epoch FROM o.created_at))::uuid
FROM knowledge_lifecycle.schema_version s, (SELECT id, created_at FROM public.organization ORDER BY created_at, id LIMIT 1) o
WHERE s.ready_version > 0;
