-- Proofs outlive a tenant, so they hold only a hash of it. Its first half is the same for all texts that any type takes for
-- one value, so that the proofs are still found after the tenant's column has changed its type.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.tenant_hash(p_tenant text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_tenant WHEN '' THEN ''
        ELSE format('#%s#%s', knowledge_lifecycle.link_key('tenant', p_tenant), left(md5(p_tenant), 16)) END
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.is_tenant_hash(p_text text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT p_text COLLATE "C" ~ '^(#[0-9a-f-]{36}#[0-9a-f]{16})?$' $$;

-- The hashes under which a tenant's proofs stand.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.hashes_of_tenant(p_tenant text)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_spellings CONSTANT text[] := ARRAY['A', '01', repeat('A', 32)];
    v_first text COLLATE "C" := left(tenant_hash(p_tenant), 38);
BEGIN
    IF c_spellings = ARRAY(SELECT tenant_of(spelling) FROM unnest(c_spellings) spelling) THEN
        RETURN ARRAY[tenant_hash(p_tenant)];
    END IF;
    RETURN ARRAY(
        SELECT p.organization FROM cleanup_proofs p WHERE p.organization BETWEEN v_first AND v_first || 'g'
        UNION SELECT g.organization FROM proof_pages g WHERE g.organization BETWEEN v_first AND v_first || 'g');
END $$;

-- An index on an expression has statistics of its own, which would hold tenants too.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.keep_no_tenant_statistics()
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM pg_attribute a
        WHERE a.attrelid = to_regclass('knowledge_lifecycle.ix_reconciler_outbox_lane') AND a.attnum = 1 AND a.attstattarget IS DISTINCT FROM 0)
    THEN
        ALTER INDEX knowledge_lifecycle.ix_reconciler_outbox_lane ALTER COLUMN 1 SET STATISTICS 0;
    END IF;
END $$;
