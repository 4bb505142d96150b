-- Reading and writing safe_metadata. Others write that column too, so nothing here fails on its contents.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.as_object(p_value jsonb)
RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN jsonb_typeof(p_value) = 'object' THEN p_value ELSE '{}' END
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.as_count(p_value jsonb)
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN jsonb_typeof(p_value) = 'number'
        THEN least(greatest(p_value::numeric, 0), 1e15)::bigint ELSE 0 END
$$;

-- Drops what crashes and waits have noted.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.without_setbacks(p_metadata jsonb)
RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT knowledge_lifecycle.as_object(p_metadata) - ARRAY['lease_expiries', 'claim_alone', 'waits']
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.add_counts(p_metadata jsonb, p_counts jsonb)
RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN p_metadata || p_counts || coalesce((
        SELECT jsonb_object_agg(c.key, as_count(p_metadata -> c.key) + c.value::bigint)
        FROM jsonb_each(p_counts) c WHERE jsonb_typeof(c.value) = 'number'), '{}');
END $$;
