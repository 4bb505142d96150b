-- Routines that are no longer part of the schema. An earlier release's triggers or indexes may use one, or a call that
-- began before the functions were replaced, so `migrate` runs this last.
DROP FUNCTION IF EXISTS
    knowledge_lifecycle.guard_refuse(), knowledge_lifecycle.hide_document(uuid, uuid),
    knowledge_lifecycle.hide_knowledge_base(uuid), knowledge_lifecycle.change_hold(boolean, uuid, uuid, uuid, text),
    knowledge_lifecycle.record_delete(uuid, uuid, text, text, uuid, uuid, jsonb, jsonb),
    knowledge_lifecycle.replay_documents(jsonb), knowledge_lifecycle.documents_elsewhere(jsonb),
    knowledge_lifecycle.recorded_documents(jsonb);
