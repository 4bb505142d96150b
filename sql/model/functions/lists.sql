-- Reading a column as a list. The application's indexes call these, so all that values.sql says of its own holds here.

-- NULL if the value is no JSON.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.as_json(jsonb)
RETURNS jsonb LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$ SELECT $1 $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.as_json(p_value anyelement)
RETURNS jsonb LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A NUL, or half of a surrogate pair.
    c_unreadable CONSTANT text := E'\\\\u0000|\\\\ud[89ab]..(?!\\\\ud[c-f])|(?<!\\\\ud[89ab]..)\\\\ud[c-f]..';
BEGIN
    BEGIN
        RETURN p_value::text::jsonb;
    EXCEPTION WHEN data_exception OR feature_not_supported THEN
        RETURN regexp_replace(p_value::text COLLATE "C", c_unreadable, E'\\\\ufffd', 'gi')::jsonb;
    END;
EXCEPTION WHEN data_exception OR feature_not_supported OR program_limit_exceeded THEN
    RETURN NULL;
END $$;

-- The texts at the path, each once and in a fixed order, so that a list which is only shuffled has not changed.
-- A single value in place of the last list is a list of one, and so is a column's text that is no JSON.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.list_items(p_value anynonarray, p_path jsonpath)
RETURNS text[] LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c_each CONSTANT text := '.**{1}';
    v_json jsonb := knowledge_lifecycle.as_json(p_value);
    v_single jsonpath;
BEGIN
    IF p_path::text = 'strict $' || c_each AND coalesce(jsonb_typeof(v_json), 'number') = 'number' THEN
        RETURN array_remove(ARRAY[p_value::text COLLATE "C"], '');
    ELSIF right(p_path::text, length(c_each)) = c_each THEN
        v_single := left(p_path::text, -length(c_each)) || ' ? (@.type() == "string" || @.type() == "number")';
    END IF;
    RETURN ARRAY(
        SELECT DISTINCT (leaf #>> '{}') COLLATE "C"
        FROM unnest(ARRAY[p_path, v_single]) path, jsonb_path_query(v_json, path, '{}', true) leaf
        WHERE leaf NOT IN ('null', '""') ORDER BY 1);
END $$;

-- An array's elements are read as a column of their type would be, whatever its dimensions.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.list_items(p_value anyarray, p_path jsonpath)
RETURNS text[] LANGUAGE plpgsql IMMUTABLE STRICT
SET search_path = pg_catalog, pg_temp SET bytea_output = hex SET extra_float_digits = 1 AS $$
BEGIN
    IF p_path::text = 'strict $.**{1}' AND pg_typeof(p_value) NOT IN ('json[]'::regtype, 'jsonb[]'::regtype) THEN
        RETURN ARRAY(SELECT DISTINCT item COLLATE "C" FROM unnest(p_value::text[]) item WHERE item COLLATE "C" <> '' ORDER BY 1);
    END IF;
    RETURN knowledge_lifecycle.list_items(
        (SELECT jsonb_agg(knowledge_lifecycle.as_json(item)) FROM unnest(p_value::text[]) item), p_path);
END $$;

-- The lengths at which a list's index has each locator key: its name, with each of its last four folders, and whole.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.prefix_lengths()
RETURNS integer[] LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN '{16, 20, 23, 26, 29, 32}'::integer[];

CREATE OR REPLACE FUNCTION knowledge_lifecycle.key_digits(p_key uuid)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN encode(uuid_send(p_key), 'hex');

-- A row's entries in the index of a list of locators. The last has two digits, by which a sample finds the row.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.locator_prefixes(p_locators text[])
RETURNS text[] LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_keys text[] := ARRAY(
        SELECT knowledge_lifecycle.key_digits(knowledge_lifecycle.locator_key(l)) FROM unnest(p_locators) l WHERE l IS NOT NULL);
BEGIN
    RETURN ARRAY(
        SELECT left(key, digits) FROM unnest(v_keys) key, unnest(knowledge_lifecycle.prefix_lengths()) digits
        UNION ALL SELECT left(md5(v_keys[1]), 2) WHERE v_keys <> '{}');
END $$;

-- The entries that make up a range of keys, whose ends share a name and then some digits. That index has no order.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.prefixes_between(p_low uuid, p_high uuid)
RETURNS SETOF text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    v_low text := key_digits(p_low);
    v_shared integer := (SELECT max(n) FROM generate_series(16, 32) n WHERE left(v_low, n) = left(key_digits(p_high), n));
    v_open integer := (SELECT min(n) - v_shared FROM unnest(prefix_lengths()) n WHERE n >= v_shared);
BEGIN
    IF v_open IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a range of locator keys spans several names';
    END IF;
    RETURN QUERY
    SELECT left(v_low, v_shared) || lpad(to_hex(n), v_open, '0') FROM generate_series(0, (1 << 4 * v_open) - 1) n;
END $$;
