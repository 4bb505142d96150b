-- Brings events up to the current model, if they were written under another. `migrate` does this for all that are
-- pending, and a claim for those whose transactions were still open then. The caller has locked the events.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_refresh(p_events uuid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_revision text := (SELECT m.revision FROM declared_model m);
    v_stale uuid[] := ARRAY(SELECT e.id FROM cleanup_events e WHERE e.id = ANY (p_events) AND e.revision IS DISTINCT FROM v_revision);
    v_captured uuid[];
    v_edit model_edits;
BEGIN
    IF v_stale = '{}' THEN
        RETURN;
    END IF;
    -- A sweep's items are what it found, and no rule rendered them.
    v_captured := ARRAY(SELECT e.id FROM cleanup_events e WHERE e.id = ANY (v_stale) AND e.cause <> 'sweep');
    FOR v_edit IN SELECT * FROM model_edits LOOP
        -- With another number it is another item, so a worker that has read the old one leaves it alone.
        EXECUTE format(
            'UPDATE captured_items c SET rule = coalesce(%2$s, $3), rendered = %1$s, number = c.number + (1::bigint << 40), done_early = false,
                only_keeps = coalesce(c.only_keeps, CASE WHEN %2$s IS NULL THEN ''edited'' END)
            WHERE c.event = ANY ($1) AND c.rule = $2
                AND array_position(%1$s, NULL) IS NULL AND (c.rule <> $3 OR c.rendered <> %1$s COLLATE "C")', v_edit.rendered, coalesce(v_edit.deleter, '$3'))
        USING v_captured, v_edit.rule, v_edit.successor;
    END LOOP;
    UPDATE captured_items c SET key = item_key(r.claim, c.rendered) FROM model_rules r
    WHERE c.event = ANY (v_stale) AND r.id = c.rule AND c.key IS DISTINCT FROM item_key(r.claim, c.rendered);
    UPDATE cleanup_events e SET revision = v_revision, early = awaits_first_run(e.id), organization_id = tenant_of(e.organization_id)
    WHERE e.id = ANY (v_stale);
END $$;

-- Writes each stored tenant as tenant_of() does now, so that a hold binds however its tenant was typed.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.respell_stops()
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH old AS (DELETE FROM cleanup_holds h WHERE h.tenant <> tenant_of(h.tenant) RETURNING h.*)
    INSERT INTO cleanup_holds SELECT tenant_of(h.tenant), h.name, h.placed_by, h.placed_at FROM old h ON CONFLICT DO NOTHING;
    WITH old AS (DELETE FROM cleanup_pauses p WHERE p.organization <> tenant_of(p.organization) RETURNING p.*)
    INSERT INTO cleanup_pauses SELECT tenant_of(p.organization), p.login, p.since FROM old p ON CONFLICT DO NOTHING;
    WITH old AS (DELETE FROM cleanup_brakes b WHERE b.organization <> tenant_of(b.organization) RETURNING b.*)
    INSERT INTO cleanup_brakes SELECT tenant_of(b.organization), b.since FROM old b ON CONFLICT DO NOTHING;
END $$;

-- The same for what can be too much to rewrite while the application waits.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.respell_records()
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE remembered m SET tenant = tenant_of(m.tenant) WHERE m.tenant <> tenant_of(m.tenant);
    UPDATE lost_references l SET tenant = tenant_of(l.tenant) WHERE l.tenant <> tenant_of(l.tenant);
    UPDATE cleanup_events e SET organization_id = tenant_of(e.organization_id) WHERE e.organization_id <> tenant_of(e.organization_id);
    UPDATE proof_pages p SET organization = tenant_hash(tenant_of(p.organization)) WHERE NOT is_tenant_hash(p.organization);
    UPDATE cleanup_proofs p SET organization = tenant_hash(tenant_of(p.organization)) WHERE NOT is_tenant_hash(p.organization);
END $$;
