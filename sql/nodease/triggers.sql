-- `migrate` creates each trigger that is missing or disabled, and knows it by name: to change one, give it
-- a new name and drop the old one in a migration.
-- Guards fire AFTER, so they judge the row as other triggers left it, and are not called when WHEN is false.
-- PostgreSQL parses a WHEN clause anew for every statement, so those on the host's frequent updates are short.

CREATE OR REPLACE TRIGGER reconciler_hidden_document_is_final
    AFTER UPDATE ON public.documents FOR EACH ROW
    WHEN (OLD.status = 'delete_pending')
    EXECUTE FUNCTION knowledge_lifecycle.guard_hidden_document();

CREATE OR REPLACE TRIGGER reconciler_hidden_document_awaits_purge
    AFTER DELETE ON public.documents FOR EACH ROW
    WHEN (OLD.status = 'delete_pending'
        AND current_setting('knowledge_lifecycle.purging', true) IS DISTINCT FROM 'on')
    EXECUTE FUNCTION knowledge_lifecycle.guard_refuse();

CREATE OR REPLACE TRIGGER reconciler_new_document_needs_live_kb
    AFTER INSERT ON public.documents FOR EACH ROW
    EXECUTE FUNCTION knowledge_lifecycle.guard_document_entry();

CREATE OR REPLACE TRIGGER reconciler_moved_document_needs_live_kb
    AFTER UPDATE OF knowledge_base_id ON public.documents FOR EACH ROW
    WHEN (NEW.knowledge_base_id <> OLD.knowledge_base_id)
    EXECUTE FUNCTION knowledge_lifecycle.guard_document_entry();

CREATE OR REPLACE TRIGGER reconciler_deleted_kb_is_final
    AFTER UPDATE ON public.knowledge_bases FOR EACH ROW
    WHEN (OLD.lifecycle_state = 'deleted'
        AND (NEW.id, NEW.lifecycle_state, NEW.organization_id)
            IS DISTINCT FROM (OLD.id, OLD.lifecycle_state, OLD.organization_id))
    EXECUTE FUNCTION knowledge_lifecycle.guard_refuse();

CREATE OR REPLACE TRIGGER reconciler_active_version_is_live
    AFTER UPDATE ON public.knowledge_bases FOR EACH ROW
    WHEN (NEW.active_document_version_id IS NOT NULL
        AND NEW.active_document_version_id IS DISTINCT FROM OLD.active_document_version_id)
    EXECUTE FUNCTION knowledge_lifecycle.guard_active_version();

CREATE OR REPLACE TRIGGER reconciler_snapshot_is_current
    BEFORE DELETE ON knowledge_lifecycle.snapshot_subjects FOR EACH ROW
    EXECUTE FUNCTION knowledge_lifecycle.guard_snapshot();
