-- Routines that an earlier release's triggers or indexes use. `migrate` runs this once those are replaced.
DROP FUNCTION IF EXISTS knowledge_lifecycle.guard_refuse();
