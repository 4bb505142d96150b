-- Continues a WITH that has `origin` and `sampled`. Gives whatever in the sampled texts could be a key or a locator.
-- A locator is given as its escaped bytes, since those of a URL need not be valid text.
texts AS (
    SELECT s.*, CASE WHEN strpos(s.text, E'\\') = 0 THEN s.text ELSE unistr(regexp_replace(
        replace(replace(replace(s.text, E'\\\\', ' '), E'\\/', '/'), E'\\"', '"'),
        E'\\\\u(?:0000|[dD][89a-fA-F][0-9A-Fa-f]{2})|\\\\[bfnrt]|\\\\(?!u[0-9A-Fa-f]{4})', ' ', 'g')) END AS unescaped,
        s.text ~ '^[[:space:]]*[[][[:space:]]*(null, *)*"' AS is_list, coalesce((
            SELECT jsonb_object_agg(encode(convert_to(split_part(name, '/', -1), 'UTF8'), 'escape'), true)
            FROM unnest(s.own_names) name WHERE name IS NOT NULL), '{}') AS own_endings
    FROM (SELECT s.*, sum(length(s.text)) OVER (ROWS UNBOUNDED PRECEDING) AS size FROM sampled s) s WHERE s.size <= 2000000
), keys AS (
    -- A short key, a number or a plain word turns up in text by chance.
    SELECT t.ties, k.value, o.one_value AND lower(k.value) = lower(btrim(t.text)) AS whole FROM origin o, texts t, LATERAL (
        SELECT t.text WHERE length(t.text) <= 200
        UNION SELECT unnest(ARRAY[m[1], lower(m[1])]) FROM regexp_matches(t.unescaped, '[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}', 'g') m
        UNION SELECT m[1] FROM regexp_matches(t.unescaped, E'[-0-9A-Z_a-z\\u00c0-\\U0010ffff]{8,}', 'g') m
            WHERE length(m[1]) <= 200 AND m[1] !~ '^[A-Za-z][a-z]{0,18}$') k (value)
    WHERE k.value !~ '^[0-9]*$' AND (lower(k.value) = ANY (t.own_keys)) IS NOT TRUE
), paths AS (
    SELECT t.ties, t.own_endings, p.path, CASE WHEN t.is_list THEN p.is_piece ELSE o.one_value AND p.path = btrim(t.text, E' \t\r\n') END AS whole
    FROM origin o, texts t, LATERAL (
        SELECT p.path, bool_or(p.is_piece) FROM (
            SELECT btrim(piece, E' \t\r\n'), true FROM unnest(t.text || string_to_array(t.unescaped, '"')) piece
            UNION ALL
            SELECT m[1], false FROM regexp_matches(t.unescaped, E'[^]\\s"''<>()[{},?#\\\\]+', 'g') m WHERE m[1] ~ '/|[^.][.][0-9A-Za-z]+$'
        ) p (path, is_piece) GROUP BY p.path) p (path, is_piece)
    -- What a rule reads is no unanswered reference, whatever its pieces and other spellings look like.
    WHERE (t.text = ANY (t.own_names)) IS NOT TRUE AND length(p.path) <= 2048 AND p.path !~ '^[]0-9 ,:[{}]*$'
), spellings AS (
    SELECT p.ties, p.whole AND s.as_written AS whole, string_to_array(s.bytes, '/') AS segments, p.own_endings
    FROM paths p, LATERAL (
        SELECT encode(convert_to(p.path, 'UTF8'), 'escape'), true
        UNION ALL
        -- Each escape becomes the Latin-1 character whose code is that byte.
        SELECT encode(convert_to(unistr(replace(p.path, '%', E'\\00')), 'LATIN1'), 'escape'), false
        WHERE strpos(p.path, '%') > 0 AND p.path !~ E'[^ -[\\]-~]|%00|%(?![0-9A-Fa-f]{2})') s (bytes, as_written)
), endings AS (
    -- A URL puts folders of its own before a path.
    SELECT s.ties, array_to_string(s.segments[first:], '/') AS value, s.whole AND first = 1 AS whole
    FROM spellings s, generate_series(greatest(cardinality(s.segments) - 16, 1), cardinality(s.segments)) first
    WHERE (s.own_endings ? s.segments[cardinality(s.segments)]) IS NOT TRUE
), found AS (
    (SELECT true AS is_key, * FROM (SELECT DISTINCT * FROM keys) k ORDER BY k.whole DESC, k.value !~ '[0-9]', md5(k.value) LIMIT 3000)
    UNION ALL
    (SELECT false, * FROM (SELECT DISTINCT * FROM endings) e WHERE e.value !~ '^[0-9]*$'
        ORDER BY e.whole DESC, e.value !~ '[./]', md5(e.value) LIMIT 3000)
)
SELECT to_jsonb(o) || jsonb_build_object('found', (SELECT jsonb_agg(f) FROM found f), 'is_list', (SELECT bool_or(is_list) FROM texts))
FROM origin o WHERE EXISTS (SELECT FROM found)
