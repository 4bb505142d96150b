CREATE OR REPLACE FUNCTION knowledge_lifecycle.redrive(
    organization_id uuid, actor_id uuid, event_id uuid, request_id text DEFAULT NULL,
    abandon_unreachable boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '500ms' AS $$
#variable_conflict use_variable
DECLARE
    v_abandon jsonb := CASE WHEN abandon_unreachable THEN '{"abandon_unreachable": true}' ELSE '{}' END;
    v_now timestamptz := clock_timestamp();
BEGIN
    PERFORM require_acting_manager(organization_id, actor_id);

    -- Leave to abandon lasts for one redrive. A KB's cursor starts again.
    UPDATE public.knowledge_ingestion_outbox e
    SET status = 'pending', attempt_count = 0, retryable = true, safe_reason_code = NULL, dead_lettered_at = NULL,
        owner_token = NULL, fencing_token = NULL, lease_expires_at = NULL,
        next_retry_at = v_now, redrive_requested_at = v_now, updated_at = v_now,
        safe_metadata = (without_setbacks(e.safe_metadata) - ARRAY['progress', 'abandon_unreachable']) || v_abandon
    WHERE e.id = event_id AND e.organization_id = organization_id AND e.status = 'dead_lettered'
        AND e.event_type = ANY (event_types());
    IF NOT FOUND THEN
        -- The actor manages this organization, and so may know the state of its events, but of no others.
        PERFORM refuse('resource.hidden', (
            SELECT e.status::text FROM public.knowledge_ingestion_outbox e
            WHERE e.id = event_id AND e.organization_id = organization_id AND e.event_type = ANY (event_types())));
    END IF;

    PERFORM audit(organization_id, actor_id, request_id, 'knowledge.cleanup.redrive', 'knowledge_ingestion_outbox',
        event_id, '{"status": "dead_lettered"}', '{"status": "pending"}', v_abandon);
END $$;
