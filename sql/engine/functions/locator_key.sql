-- The index key under which the sharing check finds a locator: 8 bytes for the file's name, then 8 for its folder.
-- It ignores what differs between spellings of one path: the scheme and host, a query, percent escapes, the case of
-- ASCII letters, spaces and plus signs, the kind of slash, and empty segments. Where a `..` leads depends on links, so
-- all folders with one count as the same folder. storage/keys.py computes the same key.
--
-- Indexes hold its results, so a change needs a new name. Every writer of the host's runs it, on any search_path, so
-- it names nothing outside pg_catalog.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.locator_key(p_locator text)
RETURNS uuid LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_path text COLLATE "C" := p_locator;
    v_bytes bytea;
    v_segments text[];
BEGIN
    IF strpos(v_path, '://') > 0 AND v_path ~ '^[A-Za-z][A-Za-z0-9+.-]*://' THEN
        v_path := split_part(substr(v_path, strpos(v_path, '://') + 3), '?', 1);
        v_path := substr(v_path, strpos(v_path || '/', '/'));
    END IF;
    IF strpos(v_path, '=') > 0 THEN
        v_path := regexp_replace(v_path, '[?#][A-Za-z0-9_-]+=.*', '');
    END IF;

    IF strpos(v_path, '%') = 0 THEN
        v_bytes := convert_to(v_path, 'UTF8');
    ELSIF v_path !~ E'[^ -[\\]-~]|%25|%[^1-9A-Fa-f]|%.[^0-9A-Fa-f]|%.?$' AND getdatabaseencoding() = 'UTF8' THEN
        -- An ordinary URL needs no query: each escape becomes the Latin-1 character whose code is that byte.
        v_bytes := convert_to(unistr(replace(v_path, '%', E'\\00')), 'LATIN1');
    ELSE
        -- A name may itself hold an escape, and its URL then has that escaped again.
        SELECT string_agg(CASE
            WHEN p.n = 1 THEN convert_to(p.part, 'UTF8')
            WHEN length(p.part) >= 2 AND ltrim(left(p.part, 2), '0123456789abcdefABCDEF') = ''
                THEN decode(left(p.part, 2), 'hex') || convert_to(substr(p.part, 3), 'UTF8')
            ELSE convert_to('%' || p.part, 'UTF8') END, '')
        INTO v_bytes
        FROM string_to_table(regexp_replace(v_path, '%(?:25)+', '%', 'g'), '%') WITH ORDINALITY p (part, n);
    END IF;

    -- The escape format is ASCII, so it can be edited as text whatever the bytes are.
    v_segments := array_remove(array_remove(string_to_array(
        replace(replace(replace(lower(encode(v_bytes, 'escape') COLLATE "C"), E'\\\\', '/'), ' ', ''), '+', ''), '/'), ''), '.');
    RETURN encode(
        substr(sha256(decode(coalesce(v_segments[cardinality(v_segments)], ''), 'escape')), 1, 8)
            || substr(sha256(decode(CASE WHEN '..' = ANY (v_segments) THEN '..'
                ELSE array_to_string(v_segments[:cardinality(v_segments) - 1], '/') END, 'escape')), 1, 8),
        'hex')::uuid;
END $$;
