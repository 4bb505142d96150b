-- A model's side of the safety net. Its own barriers are holds, a TRUNCATE that has not been approved, and a table's grace
-- period. Evidence holds back single rules, and so items and not events.

-- What our own deletes capture belongs to a request that has already had its grace period and been counted.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_is_request(e knowledge_lifecycle.cleanup_events)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT e.cause <> 'chain' $$;

-- Any value may be a tenant, if some table has tenants at all.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_has_organization(p_organization text)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT p_organization <> '' AND EXISTS (SELECT FROM knowledge_lifecycle.model_tables t WHERE t.has_tenant)
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_requests(p_organization text, p_from timestamptz, p_to timestamptz)
RETURNS TABLE (at timestamptz, size bigint) LANGUAGE sql STABLE AS $$
    SELECT e.created_at, e.rows FROM knowledge_lifecycle.cleanup_events e
    WHERE e.organization_id = p_organization AND e.created_at BETWEEN p_from AND p_to AND NOT e.approved AND e.cause <> 'chain'
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_approve(
    p_tripped text[], p_organization text, OUT events bigint, OUT size bigint)
LANGUAGE sql AS $$
    WITH approved AS (
        UPDATE knowledge_lifecycle.cleanup_events e SET approved = true, needs_approval = false
        WHERE e.organization_id = ANY (p_tripped) AND NOT e.approved AND e.cause <> 'chain'
            OR e.needs_approval AND (p_organization IS NULL OR e.organization_id = p_organization)
        RETURNING e.status, e.rows)
    SELECT count(*), coalesce(sum(a.rows), 0)::bigint FROM approved a WHERE a.status NOT IN ('succeeded', 'cancelled')
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_grace(e knowledge_lifecycle.cleanup_events, p knowledge_lifecycle.cleanup_policy)
RETURNS interval LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN e.early THEN p.derived ELSE p.grace END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_last_due(e knowledge_lifecycle.cleanup_events, p_grace interval)
RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT greatest(CASE WHEN knowledge_lifecycle.host_is_request(e) THEN e.created_at + p_grace END, e.links_end)
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.long_period_runs(e knowledge_lifecycle.cleanup_events, p_grace interval)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT knowledge_lifecycle.host_is_request(e) AND p_grace > '0' AND e.created_at > statement_timestamp() - p_grace
$$;

-- Whether only the event's derived items may be worked on. A round that was claimed as a first run stays one to its end,
-- since it may have looked before an ingestion that the policy's long period still covered.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.in_grace(e knowledge_lifecycle.cleanup_events, p_grace interval)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT knowledge_lifecycle.long_period_runs(e, p_grace) OR e.early AND e.status = 'leased'
$$;

-- Those of the events that are in_grace().
CREATE OR REPLACE FUNCTION knowledge_lifecycle.early_events(p_events uuid[])
RETURNS uuid[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_grace interval := (SELECT p.grace FROM cleanup_policy p);
BEGIN
    RETURN ARRAY(SELECT e.id FROM cleanup_events e WHERE e.id = ANY (p_events) AND in_grace(e, v_grace));
END $$;

-- There is no undo, so a start only settles whether this round is a first run.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_start(p_events uuid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_grace interval := (SELECT p.grace FROM cleanup_policy p);
BEGIN
    UPDATE cleanup_events e SET early = false WHERE e.id = ANY (p_events) AND e.early AND NOT long_period_runs(e, v_grace);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_barriers(p_events uuid[])
RETURNS TABLE (event uuid, reason text, until timestamptz) LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM cleanup_holds) OR EXISTS (SELECT FROM cleanup_events e WHERE e.needs_approval) THEN
        RETURN QUERY
        SELECT e.id, b.reason, 'infinity'::timestamptz
        FROM cleanup_events e, coalesce(tenant_barrier(e.organization_id), CASE WHEN e.needs_approval THEN 'awaiting_approval' END) b (reason)
        WHERE e.id = ANY (p_events) AND b.reason IS NOT NULL;
    END IF;
    IF has_stops() THEN
        RETURN QUERY SELECT * FROM chain_barriers(p_events);
    END IF;
    IF has_table_grace() THEN
        RETURN QUERY
        SELECT e.id, 'grace_period', b.until FROM cleanup_events e, table_grace_end(e) b (until)
        WHERE e.id = ANY (p_events) AND b.until IS NOT NULL;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.tenant_barrier(p_tenant text)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE WHEN EXISTS (SELECT FROM cleanup_pauses p WHERE p.organization IN ('', p_tenant)) THEN 'paused'
        WHEN EXISTS (SELECT FROM cleanup_holds h WHERE h.tenant IN ('', p_tenant)) THEN 'on_hold' END;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.awaits_approval(r knowledge_lifecycle.model_rules)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM cleanup_events e WHERE e.needs_approval AND e.source = ANY (r.guards));
END $$;

-- For the tenants of rows that a cascade or a trigger has changed because of our delete. The daemon then finds the
-- item that led there, and lets it wait.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.require_no_barrier(p_tenants text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_reason text := (SELECT max(tenant_barrier(tenant)) FROM unnest(p_tenants) tenant);
BEGIN
    IF v_reason IS NOT NULL THEN
        RAISE USING ERRCODE = CASE v_reason WHEN 'paused' THEN 'KL424' ELSE 'KL423' END;
    END IF;
END $$;

-- Whether anything can be held back now. If not, nobody needs to look for what is.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.may_hold_back()
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM cleanup_policy p WHERE p.grace > '0') OR has_table_grace() OR has_stops()
        OR EXISTS (SELECT FROM cleanup_brakes) OR EXISTS (SELECT FROM cleanup_events e WHERE e.needs_approval)
        OR EXISTS (SELECT FROM model_evidence v WHERE NOT v.inherited) OR EXISTS (SELECT FROM captures c WHERE c.cause = 'truncate');
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.has_stops()
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM cleanup_holds) OR EXISTS (SELECT FROM cleanup_pauses);
END $$;

-- Whether an event's items of a rule are held back, and sure to be checked again. They keep what they name, because
-- their rows may be restored. Derived items stop doing so when their own period ends.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_held_back(p_event uuid, p_rule text)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    e cleanup_events := (SELECT o FROM cleanup_events o WHERE o.id = p_event);
    v_derived boolean := (SELECT r.derived FROM model_rules r WHERE r.id = p_rule);
    v_grace interval := (SELECT p.grace FROM cleanup_policy p);
BEGIN
    IF v_derived IS NULL THEN
        RETURN false;
    ELSIF NOT v_derived AND in_grace(e, v_grace) OR table_grace_end(e) IS NOT NULL OR needs_review(p_rule) THEN
        RETURN true;
    END IF;
    RETURN NOT is_held(e, e.owner_token, e.fencing_token)
        AND EXISTS (SELECT FROM barriers(ARRAY[p_event]) b WHERE b.reason <> 'grace_period' OR e.early);
END $$;

-- A model has no journal, and a replica that has one gets no work.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_admits(p_permit text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT p_permit IS NULL $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_unwritten(p_events uuid[])
RETURNS uuid[] LANGUAGE sql IMMUTABLE AS $$ SELECT '{}'::uuid[] $$;
