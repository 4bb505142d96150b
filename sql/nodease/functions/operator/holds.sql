-- Places or releases a hold on an organization or, if `p_kb` is given, on one KB. Returns false if there was
-- nothing to change. Placing a hold again can make it stop cleanup, but never the reverse.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.change_hold(
    p_place boolean, p_organization uuid, p_actor uuid, p_kb uuid, p_request text, p_name text, p_stop boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_acting_manager(p_organization, p_actor);
    PERFORM pg_advisory_xact_lock(hold_lock_key(p_organization));

    IF p_place THEN
        IF p_kb IS NOT NULL THEN
            -- The lock makes an older snapshot fail if the KB has been deleted since.
            PERFORM FROM public.knowledge_bases kb
            WHERE kb.id = p_kb AND kb.organization_id = p_organization AND (kb.lifecycle_state <> 'deleted' OR p_stop)
                AND CASE WHEN current_setting('transaction_isolation') = 'read committed' THEN true
                    ELSE EXISTS (SELECT FROM public.knowledge_bases same WHERE same.id = p_kb FOR KEY SHARE) END;
            IF NOT FOUND THEN
                PERFORM refuse('resource.hidden');
            END IF;
        END IF;
        UPDATE legal_holds h SET stops_cleanup = true
        WHERE h.organization_id = p_organization AND h.knowledge_base_id IS NOT DISTINCT FROM p_kb AND h.name = p_name
            AND p_stop AND NOT h.stops_cleanup;
        IF NOT FOUND THEN
            INSERT INTO legal_holds VALUES (p_organization, p_kb, p_actor, clock_timestamp(), p_name, p_stop)
            ON CONFLICT DO NOTHING;
        END IF;
    ELSE
        DELETE FROM legal_holds h
        WHERE h.organization_id = p_organization AND h.knowledge_base_id IS NOT DISTINCT FROM p_kb AND h.name = p_name
        RETURNING h.stops_cleanup INTO p_stop;
    END IF;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF p_stop AND NOT p_place THEN
        PERFORM unpark(p_organization);
    END IF;

    PERFORM audit_hold(p_place, p_organization, p_actor, p_kb, p_request, p_name, p_stop);
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.audit_hold(
    p_place boolean, p_organization uuid, p_actor uuid, p_kb uuid, p_request text, p_name text, p_stop boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM audit(p_organization, p_actor, p_request,
        CASE WHEN p_place THEN 'knowledge.hold.place' ELSE 'knowledge.hold.release' END,
        CASE WHEN p_kb IS NULL THEN 'organization' ELSE 'knowledge_base' END, coalesce(p_kb, p_organization),
        jsonb_build_object('legal_hold', NOT p_place), jsonb_build_object('legal_hold', p_place),
        jsonb_strip_nulls(jsonb_build_object('name', nullif(p_name, ''), 'stop_cleanup', nullif(p_stop, false))));
END $$;

-- These wait for less time than a delete does, because deletes queue behind them meanwhile.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.place_hold(
    organization_id uuid, actor_id uuid, knowledge_base_id uuid DEFAULT NULL, request_id text DEFAULT NULL,
    name text DEFAULT NULL, stop_cleanup boolean DEFAULT true)
RETURNS boolean LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '400ms' AS $$
    SELECT change_hold(true, organization_id, actor_id, knowledge_base_id, request_id, coalesce(name, ''), stop_cleanup)
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.release_hold(
    organization_id uuid, actor_id uuid, knowledge_base_id uuid DEFAULT NULL, request_id text DEFAULT NULL,
    name text DEFAULT NULL)
RETURNS boolean LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET lock_timeout = '400ms' AS $$
    SELECT change_hold(false, organization_id, actor_id, knowledge_base_id, request_id, coalesce(name, ''), false)
$$;

-- How many deletes in the scope of a hold have been accepted and will still be carried out.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.accepted_deletes(p_organization uuid, p_kb uuid)
RETURNS bigint LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT require_visible(p_organization, visible_organizations());
    SELECT cardinality(ids) - (SELECT count(*) FROM host_barriers(ids)) FROM (SELECT ARRAY(
        SELECT e.id FROM public.knowledge_ingestion_outbox e
        WHERE e.organization_id = p_organization AND e.event_type IN ('document.purge', 'knowledge_base.purge')
            AND e.status IN ('pending', 'leased', 'retry_scheduled') AND (p_kb IS NULL OR knowledge_base_of(e) = p_kb))
    ) accepted (ids)
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.list_holds(p_organization uuid DEFAULT NULL)
RETURNS SETOF knowledge_lifecycle.legal_holds LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT require_visible(p_organization, visible_organizations());
    SELECT h.* FROM legal_holds h, visible_organizations() visible
    WHERE (visible IS NULL OR h.organization_id = ANY (visible))
        AND (p_organization IS NULL OR h.organization_id = p_organization)
    ORDER BY h.placed_at
$$;
