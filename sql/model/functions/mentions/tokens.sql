-- What counts as a mention. A token is a run of ASCII letters and digits, so any other character can stand beside one.

-- The text with one level of JSON's escapes undone, or else of a URL's.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.unescaped(p_text text)
RETURNS text LANGUAGE plpgsql IMMUTABLE SET standard_conforming_strings = on AS $$
DECLARE
    -- One character of valid UTF-8 that is not ASCII, in a URL. Each _ stands for a continuation byte.
    c_character CONSTANT text := replace(
        '%(?:c[2-9a-f]|d.|e0%[ab].|ed%[89].|e[1-9abcef]_|f0%[9ab]._|f[1-3]__|f4%8._)_', '_', '%[89ab].');
    v_text text COLLATE "C" := p_text;
BEGIN
    IF v_text ~ '%[0-9A-Fa-f]{2}' THEN
        IF v_text ~* '%[c-f].%[89ab]' THEN
            SELECT string_agg(CASE WHEN m[1] LIKE '\%_%' THEN convert_from(decode(replace(m[1], '%', ''), 'hex'), 'UTF8') ELSE m[1] END, '')
            INTO v_text FROM regexp_matches(v_text, replace(c_character, '.', '[0-9a-f]') || '|[^%]+|%', 'gi') m;
        END IF;
        v_text := regexp_replace(regexp_replace(v_text, '%([2-7][0-9A-Fa-f])', '\\u00\1', 'g'), '%[0-9A-Fa-f]{2}', ' ', 'g');
    END IF;
    IF strpos(v_text, '\') = 0 THEN
        RETURN v_text;
    END IF;
    -- It becomes a JSON string, in which every backslash is doubled. Those that start a valid escape are made single.
    v_text := replace(replace(to_json(v_text)::text, '\\\\', '\u005c'), '\\\"', '\"');
    v_text := regexp_replace(v_text, '\\(\\u[dD][89abAB][0-9A-Fa-f]{2})\\(\\u[dD][c-fC-F][0-9A-Fa-f]{2})', '\1\2', 'g');
    v_text := regexp_replace(v_text, '\\\\u(?:0000|[dD][89a-fA-F][0-9A-Fa-f]{2})', ' ', 'g');
    RETURN regexp_replace(v_text, '\\(\\(?:[/bfnrt]|u[0-9A-Fa-f]{4}))', '\1', 'g')::json #>> '{}';
END $$;

-- A long text in pieces of about 1 MB, since a regular expression needs four bytes for each character. They overlap by
-- more than an escaped key is long, and a letter at each cut keeps half a token from passing for a whole one.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.pieces(p_text text)
RETURNS SETOF text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    c_step CONSTANT integer := 1 << 20;
    c_overlap CONSTANT integer := 1 << 16;
    -- Finding a place in a text means counting its characters from the start.
    v_bytes bytea := convert_to(p_text, 'UTF8');
    v_from integer;
    v_to integer;
BEGIN
    FOR v_cut IN 0..length(v_bytes) - 1 BY c_step LOOP
        v_from := character_start(v_bytes, v_cut);
        v_to := character_start(v_bytes, v_cut + c_step + c_overlap);
        RETURN NEXT concat(
            CASE WHEN v_from > 0 THEN 'x' END, convert_from(substr(v_bytes, v_from + 1, v_to - v_from), 'UTF8'),
            CASE WHEN v_to < length(v_bytes) THEN 'x' END);
    END LOOP;
END $$;

-- Where the character begins that holds this byte, counted from 0.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.character_start(p_bytes bytea, p_offset integer)
RETURNS integer LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF p_offset >= length(p_bytes) THEN
        RETURN length(p_bytes);
    END IF;
    WHILE get_byte(p_bytes, p_offset) >> 6 = 2 LOOP
        p_offset := p_offset - 1;
    END LOOP;
    RETURN p_offset;
END $$;

-- The text as it is stored, and decoded once more each time, since JSON is often nested in a string.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.readings(p_text text)
RETURNS SETOF text LANGUAGE plpgsql IMMUTABLE STRICT ROWS 1 AS $$
DECLARE
    v_text text COLLATE "C" := p_text;
    v_decoded text COLLATE "C";
BEGIN
    IF octet_length(v_text) > 2000000 THEN
        RETURN QUERY SELECT reading FROM pieces(v_text) piece, readings(piece) reading;
        RETURN;
    END IF;
    FOR depth IN 1..6 LOOP
        RETURN NEXT v_text;
        v_decoded := unescaped(v_text);
        EXIT WHEN v_decoded = v_text;
        v_text := v_decoded;
    END LOOP;
END $$;

-- Letters of other scripts form no tokens, so a key is also known by its grams: the stretches of a few characters that
-- it has once all ASCII is left out. A text that mentions the key has them too.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.beyond_ascii(p_text text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT regexp_replace(p_text COLLATE "C", '[[:ascii:]]+', '', 'g') $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.grams(p_letters text, p_width integer)
RETURNS SETOF text LANGUAGE sql IMMUTABLE AS $$
    SELECT m[1] FROM generate_series(1, p_width) shift, regexp_matches(substr(p_letters, shift), '.{' || p_width || '}', 'g') m
$$;

-- The tokens and grams of a key, of which every mention has all.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.anchors(p_key text)
RETURNS TABLE (anchor text, is_gram boolean) LANGUAGE sql IMMUTABLE AS $$
    SELECT m[1], false FROM regexp_matches(p_key COLLATE "C", '[0-9A-Za-z]+', 'g') m
    UNION ALL
    SELECT gram, true FROM knowledge_lifecycle.beyond_ascii(p_key) letters, knowledge_lifecycle.grams(letters, least(length(letters), 6)) gram
$$;

-- Those of the keys that are mentioned. `p_mentions` is a query that gives each text, with the key of its row if that
-- is in the table of the keys. A third column may have the keys of the row's children, whose mention there does not count.
-- One statement reads them all, and so sees one snapshot.
--
-- Each text is cut into tokens once, and those are joined to the keys, so the cost does not grow with their number.
-- A UUID is a token of its own kind. Another key is looked for where its rarest anchor is, or everywhere if it has none.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.mentioned_keys(p_mentions text, p_keys text[])
RETURNS text[] LANGUAGE plpgsql STABLE SET standard_conforming_strings = on AS $$
DECLARE
    c_uuid CONSTANT text := '[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}';
    v_uuids jsonb;
    v_others jsonb;
    v_shortest integer;
    v_widths integer[];
    v_found text[];
BEGIN
    -- Both map a token to its keys.
    SELECT jsonb_object_agg(u.token, u.keys) INTO v_uuids FROM (
        SELECT lower(k COLLATE "C"), jsonb_agg(k) FROM unnest(p_keys) k WHERE k ~ format('^%s$', c_uuid) GROUP BY 1
    ) u (token, keys);
    SELECT jsonb_object_agg(o.anchor, o.keys), min(length(o.anchor)) FILTER (WHERE NOT o.is_gram),
        array_agg(DISTINCT length(o.anchor)) FILTER (WHERE o.is_gram)
    INTO v_others, v_shortest, v_widths FROM (
        SELECT rarest.anchor, rarest.is_gram, jsonb_agg(rarest.key) FROM (
            SELECT DISTINCT ON (k) k, coalesce(a.anchor, '') COLLATE "C", a.is_gram
            FROM unnest(p_keys) k LEFT JOIN anchors(k) a ON true
            WHERE k !~ format('^%s$', c_uuid) AND k <> ''
            ORDER BY k, count(*) OVER (PARTITION BY a.anchor COLLATE "C"), a.is_gram, length(a.anchor) DESC) rarest (key, anchor, is_gram)
        GROUP BY rarest.anchor, rarest.is_gram) o (anchor, is_gram, keys);

    EXECUTE format(
        'SELECT array_agg(DISTINCT found.key) FROM (SELECT *, NULL::text[] FROM (%s) s) source (own_key, stored, children),
        readings(source.stored) reading, LATERAL (
            SELECT jsonb_array_elements_text($1 -> lower(m[1]))
            FROM regexp_matches(reading COLLATE "C", $2, ''g'') m WHERE $1 IS NOT NULL
            UNION ALL
            SELECT key FROM (
                SELECT m[1], true FROM regexp_matches(reading COLLATE "C", $4, ''g'') m WHERE $3 ? m[1]
                UNION
                SELECT gram, false FROM beyond_ascii(reading) letters, unnest($5) width, grams(letters, width) gram
                WHERE $5 IS NOT NULL AND letters <> '''' AND $3 ? gram
                UNION
                SELECT '''', false
            ) t (anchor, is_token), jsonb_array_elements_text($3 -> t.anchor) key
            WHERE $3 IS NOT NULL AND (t.is_token AND key = t.anchor OR has_token(reading, key))
        ) found (key)
        WHERE found.key COLLATE "C" IS DISTINCT FROM source.own_key AND (found.key = ANY (source.children)) IS NOT TRUE', p_mentions)
    INTO v_found USING v_uuids, format('[0-9A-Za-z]*%s[0-9A-Za-z]*', c_uuid),
        v_others, '[0-9A-Za-z]{' || least(v_shortest, 16) || ',}', v_widths;
    RETURN coalesce(v_found, '{}');
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.has_token(p_text text, p_key text)
RETURNS boolean LANGUAGE sql IMMUTABLE SET standard_conforming_strings = on AS $$
    SELECT strpos(p_text COLLATE "C", p_key) > 0 AND p_text COLLATE "C" ~ concat(
        CASE WHEN p_key COLLATE "C" ~ '^[0-9A-Za-z]' THEN '(?:^|[^0-9A-Za-z])' END,
        regexp_replace(p_key COLLATE "C", '[!-/:-@[-`{-~]', '\\\&', 'g'),
        CASE WHEN p_key COLLATE "C" ~ '[0-9A-Za-z]$' THEN '(?:$|[^0-9A-Za-z])' END)
$$;
