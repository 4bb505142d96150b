-- With a `p_tenant`, only an event of that tenant is found.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.redrive(p_tenant text, p_event uuid, p_request text, p_abandon boolean)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '500ms' AS $$
DECLARE
    v_abandon jsonb := CASE WHEN p_abandon THEN '{"abandon_unreachable": true}' ELSE '{}' END;
    v_now timestamptz := clock_timestamp();
    v_tenant text;
BEGIN
    -- Leave to abandon lasts for one redrive, and the cursor starts again.
    UPDATE cleanup_events e
    SET status = 'pending', attempt_count = 0, retryable = true, safe_reason_code = NULL, dead_lettered_at = NULL,
        owner_token = NULL, fencing_token = NULL, lease_expires_at = NULL, next_retry_at = v_now, updated_at = v_now,
        safe_metadata = (without_setbacks(e.safe_metadata) - ARRAY['progress', 'abandon_unreachable']) || v_abandon
    WHERE e.id = p_event AND e.status = 'dead_lettered' AND (p_tenant IS NULL OR e.organization_id = p_tenant)
    RETURNING e.organization_id INTO v_tenant;
    IF NOT FOUND THEN
        PERFORM refuse('resource.hidden', (
            SELECT e.status FROM cleanup_events e WHERE e.id = p_event AND (p_tenant IS NULL OR e.organization_id = p_tenant)));
    END IF;

    INSERT INTO cleanup_history (action, organization, event, details)
    VALUES ('redrive', v_tenant, p_event, jsonb_strip_nulls(jsonb_build_object('request_id', p_request)) || v_abandon);
END $$;
