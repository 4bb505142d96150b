-- Those of the keys that a row which stays mentions, directly or through others of these keys. So rows that only mention
-- each other all go. It is STABLE, so every round reads the same snapshot.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.keys_kept_by_mentions(p_mentions text, p_keys text[])
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_rounds CONSTANT integer := 20;
    c_from CONSTANT text := 'SELECT * FROM (%s) source (own_key, stored) WHERE (source.own_key COLLATE "C" = ANY (%L::text[])) IS %s';
    v_kept text[] := '{}';
    v_new text[];
BEGIN
    IF p_mentions IS NULL OR p_keys = '{}' THEN
        RETURN v_kept;
    END IF;
    v_new := mentioned_keys(format(c_from, p_mentions, p_keys, 'NOT TRUE'), p_keys);
    FOR round IN 1..c_rounds LOOP
        v_kept := v_kept || v_new;
        p_keys := ARRAY(SELECT unnest(p_keys) EXCEPT SELECT unnest(v_new));
        IF v_new = '{}' OR p_keys = '{}' THEN
            RETURN v_kept;
        END IF;
        -- The rest of a very long chain is not followed, and every mention in it counts.
        v_new := mentioned_keys(format(c_from, p_mentions, CASE round WHEN c_rounds THEN v_new || p_keys ELSE v_new END, 'TRUE'), p_keys);
    END LOOP;
    RETURN v_kept || v_new;
END $$;
