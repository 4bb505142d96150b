-- The same number for every spelling of one object: a hash of the ASCII letters and digits of its name,
-- without percent escapes and without what follows a question mark. That cannot work for a locator with an
-- escaped letter or digit, which no encoder writes but a file name can hold; all of those get 0.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.locator_fingerprint(file_path text)
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN strpos(file_path, '%') = 0 THEN hashtextextended(regexp_replace(
            split_part(split_part(file_path, '?', 1), '/', -1) COLLATE "C", '[^A-Za-z0-9]+', '', 'g'), 0)
        WHEN file_path COLLATE "C" ~ '%(?:25)*(?:3[0-9]|[46][1-9A-Fa-f]|[57][0-9Aa])' THEN 0
        ELSE hashtextextended(regexp_replace(
            split_part(split_part(regexp_replace(regexp_replace(file_path COLLATE "C",
                '%(?:25)*3[Ff]', '?'), '%(?:25)*2[Ff]', '/', 'g'), '?', 1), '/', -1),
            '(?:%(?:25)*[0-9A-Fa-f]{2}|[^A-Za-z0-9])+', '', 'g'), 0)
    END
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.decoded_fingerprint(p_locator text)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN locator_fingerprint((
        SELECT string_agg(coalesce(chr(('x' || m.part[1])::bit(8)::integer), m.part[2]), '' ORDER BY m.n)
        FROM regexp_matches(p_locator, '%([2-7][0-9A-Fa-f])|(.)', 'g') WITH ORDINALITY m (part, n)));
END $$;

-- The fingerprint under which another name for this locator's object can stand, besides 0.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.search_fingerprint(p_locator text)
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(
        nullif(knowledge_lifecycle.locator_fingerprint(p_locator), 0), knowledge_lifecycle.decoded_fingerprint(p_locator))
$$;

-- The last check before objects are deleted. `checked` lists those of `p_documents` that are still hidden and
-- still have a locator, provided that the owner holds all of `p_events`. `locators` is one page of what live
-- documents, in any organization, name that may be the same objects; `next` is where the next page starts.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.live_locators(
    p_owner text, p_fence text, p_events uuid[], p_documents uuid[], p_from jsonb, p_limit integer)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    c_first CONSTANT uuid := '00000000-0000-0000-0000-000000000000';
    v_from_fingerprint bigint := p_from ->> 0;
    v_from_id uuid := p_from ->> 1;
    v_checked uuid[];
    v_wanted bigint[];
BEGIN
    SELECT array_agg(d.id), array_agg(search_fingerprint(d.file_path)) INTO v_checked, v_wanted
    FROM public.documents d
    WHERE d.id = ANY (p_documents) AND (d.file_path IS NOT NULL AND d.status = 'delete_pending') IS TRUE
        AND cardinality(p_events) = (
            SELECT count(*) FROM public.knowledge_ingestion_outbox e
            WHERE e.id = ANY (p_events) AND is_held(e, p_owner, p_fence));

    RETURN (
        SELECT json_build_object(
            'checked', coalesce(v_checked, '{}'),
            'locators', coalesce(json_agg(page.file_path), '[]'),
            'next', CASE WHEN count(*) > p_limit
                THEN json_agg(json_build_array(page.fingerprint, page.id)) -> -1 END)
        FROM (
            SELECT wanted.fingerprint, live.id, live.file_path
            FROM (
                SELECT DISTINCT f FROM unnest(v_wanted || 0::bigint) f
                WHERE v_from_fingerprint IS NULL OR f >= v_from_fingerprint ORDER BY f
            ) wanted (fingerprint), LATERAL (
                SELECT d.id, d.file_path FROM public.documents d
                WHERE d.file_path IS NOT NULL AND d.status <> 'delete_pending'
                    AND (locator_fingerprint(d.file_path), d.id) >= (wanted.fingerprint,
                        CASE WHEN wanted.fingerprint = v_from_fingerprint THEN v_from_id ELSE c_first END)
                    AND locator_fingerprint(d.file_path) <= wanted.fingerprint
                ORDER BY locator_fingerprint(d.file_path), d.id LIMIT p_limit + 1) live
            LIMIT p_limit + 1) page);
END $$;
