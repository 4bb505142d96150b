-- Small expressions over an event, which the planner inlines. indexes.sql repeats the first three.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_queued(e public.knowledge_ingestion_outbox)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (e.status IN ('pending', 'retry_scheduled')
        AND e.event_type IN ('document.purge', 'knowledge_base.purge', 'document_version.cleanup_superseded')
    ) IS TRUE
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_in_lane(e public.knowledge_ingestion_outbox)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (e.status IN ('pending', 'retry_scheduled') AND NOT e.safe_metadata ? 'claim_alone'
        AND e.event_type IN ('document.purge', 'knowledge_base.purge', 'document_version.cleanup_superseded')
    ) IS TRUE
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_receipt(e public.knowledge_ingestion_outbox)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (e.status IN ('succeeded', 'cancelled')
        AND e.event_type IN ('document.purge', 'knowledge_base.purge', 'document_version.cleanup_superseded')
    ) IS TRUE
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.event_types()
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY['document.purge', 'knowledge_base.purge', 'document_version.cleanup_superseded']
$$;

-- The fence: true only for the latest claim of an event, and only while its lease lasts.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_held(
    e public.knowledge_ingestion_outbox, p_owner text, p_fence text)
RETURNS boolean LANGUAGE sql AS $$
    SELECT (e.status = 'leased' AND e.owner_token = p_owner AND e.fencing_token = p_fence
        AND e.lease_expires_at > clock_timestamp()) IS TRUE
$$;

-- Claims take turns between lanes: one for each organization and event type.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.lane(e public.knowledge_ingestion_outbox)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT (e.organization_id::text || e.event_type) COLLATE "C"
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.due_at(e public.knowledge_ingestion_outbox)
RETURNS timestamptz LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(e.next_retry_at, e.created_at)
$$;
