-- Reading a column of any type as text. The application's indexes call these, so they take any type, which lets a
-- column be retyped, and they never fail. They run as any login on any search_path.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.as_text(anyelement)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$ SELECT $1::pg_catalog.text $$;

-- The cast would depend on each session's bytea_output.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.as_text(bytea)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$ SELECT E'\\x' OPERATOR(pg_catalog.||) pg_catalog.encode($1, 'hex') $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.json_text(jsonb, text[])
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$ SELECT $1 OPERATOR(pg_catalog.#>>) $2 $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.json_text(p_value anyelement, p_keys text[])
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    BEGIN
        RETURN p_value::text::json #>> p_keys;
    EXCEPTION WHEN data_exception OR feature_not_supported THEN
        -- The type json can hold escapes that no text can, and one of them makes every key unreadable.
        RETURN regexp_replace(p_value::text, E'\\\\u(0000|d[89a-f][0-9a-f]{2})', E'\\\\ufffd', 'gi')::json #>> p_keys;
    END;
EXCEPTION WHEN data_exception OR feature_not_supported OR program_limit_exceeded THEN
    RETURN NULL;
END $$;

-- The text as a value of the type that `p_like` has, or NULL if it is none. It lets the column's own index serve.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.as_type_of(p_value text, p_like anyelement, OUT typed anyelement)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    typed := p_value;
EXCEPTION WHEN data_exception THEN
    typed := NULL;
END $$;

-- The text as PostgreSQL writes it, if it is a UUID in any spelling.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.uuid_text(p_value text)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
-- The first test only saves time: such a text is in that spelling already, or no UUID.
RETURN CASE WHEN p_value COLLATE "C" LIKE '________-____-____-____-____________' AND lower(p_value COLLATE "C") = p_value COLLATE "C"
    THEN p_value WHEN p_value COLLATE "C" ~ '^ *[{]?(?:[0-9A-Fa-f]{4}-?){7}[0-9A-Fa-f]{4}[}]? *$'
    THEN translate(p_value, ' {}', '')::uuid::text ELSE p_value END;

-- The shortest way to write the text, if it is a decimal number.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.number_text(p_value text)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN length(p_value) <= 1000 AND p_value COLLATE "C" ~ '^ *[+-]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+) *$'
    THEN trim_scale(p_value::numeric)::text ELSE p_value END;

-- The strings and numbers in the text, if it is a JSON array or object.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.json_leaves(p_value text)
RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT leaf #>> '{}' FROM jsonb_path_query(p_value::jsonb, 'strict $.**') leaf
        WHERE jsonb_typeof(leaf) IN ('string', 'number'));
EXCEPTION WHEN data_exception OR feature_not_supported OR program_limit_exceeded THEN
    RETURN '{}';
END $$;

-- Indexes of events hold the tenant, so a long one is shortened. `migrate` builds tenant_of() on this.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.short_tenant(p_value text)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE WHEN octet_length(p_value) > 400 THEN left(p_value, 64) || '#' || md5(p_value) ELSE coalesce(p_value, '') END;
END $$;
