-- One row for each accepted delete, for as long as its event is kept.
CREATE TABLE knowledge_lifecycle.cleanup_deletes (
    event             uuid PRIMARY KEY,
    organization_id   uuid NOT NULL,
    -- The document or KB.
    target            uuid NOT NULL,
    at                timestamptz NOT NULL,
    -- How many documents it hid. They count towards the brake until they are approved or undone.
    documents         bigint NOT NULL,
    counted           boolean NOT NULL DEFAULT true,
    -- `started` is the point of no return: it is set by the first claim, and never taken back.
    state             text NOT NULL DEFAULT 'waiting' CHECK (state IN ('waiting', 'started', 'undone', 'unrecorded')),
    -- The active version that it released, and the KB if that version named no document.
    version           uuid,
    ownerless_in      uuid,
    -- What undo puts back, while it still can.
    before            jsonb
    -- A claim marks all rows of a page at once, and with room there for their new versions it touches no index.
) WITH (fillfactor = 50);
CREATE INDEX ON knowledge_lifecycle.cleanup_deletes (target);
CREATE INDEX ON knowledge_lifecycle.cleanup_deletes (organization_id, at) WHERE counted;
CREATE INDEX ON knowledge_lifecycle.cleanup_deletes (version) WHERE version IS NOT NULL;
CREATE INDEX ON knowledge_lifecycle.cleanup_deletes (ownerless_in) WHERE ownerless_in IS NOT NULL;

-- Nothing is known of what came before the deletes that are under way.
INSERT INTO knowledge_lifecycle.cleanup_deletes (event, organization_id, target, at, documents, counted, state)
SELECT e.id, e.organization_id, t.id::uuid, e.created_at, 0, false, 'unrecorded'
FROM public.knowledge_ingestion_outbox e, coalesce(e.target_ref ->> 'document_id', e.target_ref ->> 'knowledge_base_id') t (id)
WHERE e.status IN ('pending', 'leased', 'retry_scheduled', 'dead_lettered')
    AND e.event_type IN ('document.purge', 'knowledge_base.purge') AND t.id ~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$';

-- Holds with different names are independent, and the empty name is one of them.
ALTER TABLE knowledge_lifecycle.legal_holds
    ADD name text NOT NULL DEFAULT '', ADD stops_cleanup boolean NOT NULL DEFAULT false;
DROP INDEX knowledge_lifecycle.legal_holds_organization_id_idx,
    knowledge_lifecycle.legal_holds_knowledge_base_id_organization_id_idx;
CREATE UNIQUE INDEX ON knowledge_lifecycle.legal_holds (organization_id, name) WHERE knowledge_base_id IS NULL;
CREATE UNIQUE INDEX ON knowledge_lifecycle.legal_holds (knowledge_base_id, organization_id, name);
CREATE INDEX ON knowledge_lifecycle.legal_holds (organization_id) WHERE stops_cleanup;
