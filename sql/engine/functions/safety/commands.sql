-- What `pause`, `resume` and `policy` call. An organization of NULL stands for everything.

-- An operator's login may act on one organization that it sees. Everything else is for the owner.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.require_control(p_organization @organization_id@)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT caller_is_owner_or(NULL) AND (p_organization IS NULL OR p_organization <> ALL (visible_organizations())) THEN
        PERFORM refuse('permission.denied', CASE WHEN p_organization IS NULL THEN 'owner_only' ELSE 'not_managed' END);
    END IF;
END $$;

-- Returns false if it was paused already. Calls may be in flight until calls_in_flight() gives 0.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.pause(organization_id @organization_id@ DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    PERFORM require_control(organization_id);
    IF NOT host_has_organization(organization_id) AND organization_id IS NOT NULL THEN
        PERFORM refuse('resource.hidden');
    END IF;
    INSERT INTO cleanup_pauses VALUES (coalesce(organization_id::text, '')) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO cleanup_history (action, organization) VALUES ('pause', organization_id);
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.calls_in_flight(organization_id @organization_id@)
RETURNS bigint LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT in_flight(organization_id)
$$;

-- Lifts the scope's own pause, and makes its retries due. A grace period stays as long as it is.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.resume(
    organization_id @organization_id@ DEFAULT NULL, approve boolean DEFAULT false)
RETURNS json LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_was_paused boolean;
    v_approved jsonb;
    v_retries bigint;
BEGIN
    PERFORM require_control(organization_id);
    IF NOT host_has_organization(organization_id) AND organization_id IS NOT NULL
        AND NOT EXISTS (SELECT FROM cleanup_pauses p WHERE p.organization = organization_id::text)
    THEN
        PERFORM refuse('resource.hidden');
    END IF;
    DELETE FROM cleanup_pauses p WHERE p.organization = coalesce(organization_id::text, '');
    v_was_paused := FOUND;
    IF approve THEN
        v_approved := (SELECT to_jsonb(a) FROM knowledge_lifecycle.approve(organization_id) a);
    END IF;

    UPDATE @events@ e SET next_retry_at = clock_timestamp(), updated_at = clock_timestamp()
    WHERE e.id = ANY (ARRAY(
        SELECT e.id FROM @events@ e
        WHERE e.status = 'retry_scheduled' AND e.event_type = ANY (event_types()) AND e.next_retry_at > clock_timestamp()
            AND (organization_id IS NULL OR e.organization_id = organization_id)
            AND (e.safe_reason_code = ANY (barrier_reasons())) IS NOT TRUE
        FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS v_retries = ROW_COUNT;
    PERFORM unpark(organization_id);

    INSERT INTO cleanup_history (action, organization, details)
    VALUES ('resume', organization_id, jsonb_strip_nulls(jsonb_build_object('approved', v_approved)));
    RETURN json_build_object('was_paused', v_was_paused, 'approved', v_approved, 'retries', v_retries);
END $$;

-- `changes` may hold `grace_seconds`, which sets both periods, `derived_seconds`, `brake`, which is null for off, and
-- `keep_proofs_seconds`, which is null for forever. They apply to waiting deletes and existing proofs too.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.set_policy(changes jsonb)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    PERFORM require_control(NULL);
    UPDATE cleanup_policy p
    SET grace = coalesce(make_interval(secs => (changes ->> 'grace_seconds')::float8), p.grace),
        derived = coalesce(make_interval(secs => coalesce(changes ->> 'derived_seconds', changes ->> 'grace_seconds')::float8), p.derived),
        keep_proofs = CASE WHEN changes ? 'keep_proofs_seconds'
            THEN make_interval(secs => (changes ->> 'keep_proofs_seconds')::float8) ELSE p.keep_proofs END,
        brake = CASE WHEN changes ? 'brake' THEN (changes ->> 'brake')::bigint ELSE p.brake END;
    IF changes ?| ARRAY['grace_seconds', 'derived_seconds'] THEN
        PERFORM unpark(NULL);
    END IF;
    INSERT INTO cleanup_history (action, details) VALUES ('policy.set', changes);
END $$;

-- The policy, and the pauses and tripped brakes of these organizations or, for NULL, of all.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.safety_net(p_organizations @organization_id@[])
RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_build_object(
            'grace_seconds', date_part('epoch', p.grace), 'derived_seconds', date_part('epoch', p.derived), 'brake', p.brake,
            'pauses', ARRAY(
                SELECT json_build_object('organization', nullif(s.organization, ''), 'login', s.login, 'since', s.since)
                FROM cleanup_pauses s WHERE p_organizations IS NULL OR s.organization = ANY (p_organizations::text[] || ''::text)
                ORDER BY s.since LIMIT 1000),
            'brakes', ARRAY(
                SELECT json_build_object('organization', nullif(b.organization, ''), 'since', b.since)
                FROM cleanup_brakes b WHERE p_organizations IS NULL OR b.organization = ANY (p_organizations::text[])
                ORDER BY b.since LIMIT 1000))
        FROM cleanup_policy p);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.show_policy()
RETURNS json LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT (safety_net(visible_organizations())::jsonb
        || jsonb_build_object('keep_proofs_seconds', date_part('epoch', p.keep_proofs)))::json
    FROM cleanup_policy p
$$;
