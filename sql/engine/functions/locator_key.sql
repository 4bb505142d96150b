-- The index key under which the sharing check finds a locator, in hex digits: 16 for the file's name, 4, 3, 3 and 3
-- for its last one, two, three and four folders, and 3 for all of them. So the locators that end with one path have
-- keys that start alike.
-- It ignores what differs between spellings of one path: the scheme and host, a query or fragment, percent escapes, the
-- case of ASCII letters, white space and plus signs, the kind of slash, empty segments, and the dots that end a name, which
-- Azure drops. Where a `..` leads depends on links, so all folders with one count as the same folder. stores/keys.py
-- computes the same key.
--
-- Indexes hold its results. After a change `migrate` builds them again, and no older daemon may be served. Every writer
-- of the host's runs it, on any search_path, so it names nothing outside pg_catalog.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.locator_key(p_locator text)
RETURNS uuid LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_path text COLLATE "C" := p_locator;
    v_bytes bytea;
    v_segments text[];
    v_last integer;
    v_hash text;
    v_key text;
BEGIN
    -- A plain path takes a short way, since each expression that a write reaches adds to its time.
    IF v_path !~ '[^A-Za-z0-9_./-]|[.](?:/|$)' THEN
        v_segments := array_remove(string_to_array(lower(v_path), '/'), '');
    ELSE
        IF strpos(v_path, '://') > 0 AND v_path ~ '^[^A-Za-z0-9/]*[A-Za-z][A-Za-z0-9+.-]*://' THEN
            v_path := split_part(substr(v_path, strpos(v_path, '://') + 3), '?', 1);
            v_path := substr(v_path, strpos(v_path || '/', '/'));
            IF strpos(v_path, '#') > 0 THEN
                v_path := regexp_replace(v_path, '#[^/]*$', '');
            END IF;
        END IF;
        IF strpos(v_path, '?') > 0 OR strpos(v_path, '#') > 0 THEN
            -- Names such as `#1` and `#2` must stay apart, so a mark counts only before `name=` or after an extension.
            v_path := regexp_replace(v_path, '[?#][A-Za-z0-9_-]+=.*', '');
            v_path := regexp_replace(v_path, '([.][A-Za-z0-9]+)[?#].*', E'\\1');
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

        -- The escape format is ASCII, so it can be edited as text whatever the bytes are. Other bytes are in octal.
        v_path := replace(replace(replace(lower(encode(v_bytes, 'escape') COLLATE "C"), E'\\\\', '/'), ' ', ''), '+', '');
        IF v_path ~ E'[\\t-\\x1f]|\\\\3(?:02|4[1-3]|57)' THEN
            v_path := regexp_replace(v_path,
                E'[\\t-\\r\\x1c-\\x1f]|\\\\302\\\\(?:205|240)|\\\\341\\\\232\\\\200|\\\\342\\\\200\\\\(?:20[0-7]|21[0-3]|25[017])'
                    '|\\\\342\\\\201\\\\237|\\\\343\\\\200\\\\200|\\\\357\\\\273\\\\277', '', 'g');
        END IF;
        IF strpos(v_path || '/', './') > 0 THEN
            v_path := regexp_replace(v_path, '([^/.])[.]+(?=/|$)', E'\\1', 'g');
        END IF;
        v_segments := array_remove(array_remove(string_to_array(v_path, '/'), ''), '.');
        IF '..' = ANY (v_segments) THEN
            v_segments := ARRAY['..', v_segments[cardinality(v_segments)]];
        END IF;
    END IF;

    v_last := cardinality(v_segments) - 1;
    v_key := left(encode(sha256(decode(coalesce(v_segments[v_last + 1], ''), 'escape')), 'hex'), 16);
    FOR depth IN 1..5 LOOP
        -- Beyond the path's own depth, each ending is the same.
        IF depth = 1 OR depth <= v_last THEN
            v_hash := encode(sha256(decode(array_to_string(
                v_segments[CASE depth WHEN 5 THEN 1 ELSE v_last + 1 - depth END:v_last], '/'), 'escape')), 'hex');
        END IF;
        v_key := v_key || left(v_hash, CASE depth WHEN 1 THEN 4 ELSE 3 END);
    END LOOP;
    RETURN v_key::uuid;
END $$;
