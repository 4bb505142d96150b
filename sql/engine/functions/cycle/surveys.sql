-- The database's side of the surveys of links, which reconciler/engine/surveys.py explains.

-- No host can open a longer one.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.can_be_path(p_locator text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT octet_length(p_locator) <= 4096 $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.locator_hash(p_locator text, p_store text, p_is_prefix boolean)
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT hashtextextended(p_locator COLLATE "C", hashtextextended(coalesce(p_store, '') COLLATE "C", p_is_prefix::integer))
$$;

-- Up to `p_limit` keys of the rows that have a surveyed name, and a locator that its survey has not met. Nothing records
-- an insert, and a new key can lie anywhere among its name's, so this has to pass over all of them.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.unmet_keys(p_met jsonb, p_limit integer)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_lows uuid[];
    v_highs uuid[];
    v_met bigint[];
BEGIN
    SELECT array_agg(rpad(m.key, 32, '0')::uuid), array_agg(rpad(m.key, 32, 'f')::uuid),
        string_to_array(string_agg(nullif(m.value, ''), ','), ',')
    INTO v_lows, v_highs, v_met FROM jsonb_each_text(p_met) m;
    RETURN ARRAY(
        SELECT DISTINCT replace(locator_key(h.locator)::text, '-', '') FROM host_locators(v_lows, v_highs, 2147483647, NULL) h
        WHERE can_be_path(h.locator) AND locator_hash(h.locator, h.store, h.is_prefix) NOT IN (SELECT unnest(v_met))
        LIMIT p_limit);
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.seconds_overdue(p_events uuid[])
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_policy cleanup_policy := (SELECT p FROM cleanup_policy p);
BEGIN
    RETURN (
        SELECT jsonb_object_agg(e.id, date_part('epoch',
            clock_timestamp() - least(greatest(e.created_at, 'epoch'), clock_timestamp())
                - CASE WHEN host_is_request(e) THEN host_grace(e, v_policy) ELSE '0' END))
        FROM @events@ e WHERE e.id = ANY (p_events));
END $$;
