CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_lock_locators()
RETURNS void LANGUAGE sql AS $$ LOCK public.documents IN ACCESS SHARE MODE $$;

-- Those of the items that are no longer hidden documents with a locator, or remembered objects.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_changed_items(p_items text[])
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT item FROM unnest(p_items) item
        WHERE NOT EXISTS (
            SELECT FROM public.documents d
            WHERE d.id = item::uuid AND (d.file_path IS NOT NULL AND d.status = 'delete_pending') IS TRUE OFFSET 0)
            AND NOT EXISTS (SELECT FROM remembered m WHERE m.key_hash = item::uuid OFFSET 0));
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_prefix_endings()
RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT '' $$;

-- Up to `p_limit` documents, of any organization, from each range of locator keys; `n` is the range's position.
-- A hidden document that keeps no object has a NULL locator here. It still counts against the limit, so that a large
-- deleted KB of namesakes is not read again for every batch. For a single key it does not, since that range cannot be
-- narrowed. `p_items` are the documents on whose behalf this is asked.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_locators(p_lows uuid[], p_highs uuid[], p_limit integer, p_items text[])
RETURNS TABLE (n bigint, locator text, store text, is_prefix boolean) LANGUAGE sql STABLE AS $$
    SELECT r.n, found.locator, NULL, false
    FROM unnest(p_lows, p_highs) WITH ORDINALITY r (low, high, n), LATERAL (
        SELECT d.locator FROM (
            SELECT CASE WHEN d.status IS DISTINCT FROM 'delete_pending' OR p_items IS NULL THEN d.file_path::text
                WHEN (SELECT jsonb_object(p_items, p_items)) ? d.id::text THEN NULL
                WHEN knowledge_lifecycle.keeps_its_object(d.id, d.knowledge_base_id) THEN d.file_path::text END
            FROM public.documents d
            WHERE d.file_path IS NOT NULL AND knowledge_lifecycle.locator_key(d.file_path) BETWEEN r.low AND r.high
            OFFSET 0) d (locator)
        WHERE d.locator IS NOT NULL OR r.low <> r.high LIMIT p_limit) found (locator)
$$;
