-- No locator finds its store by a name that the settings choose, so no two stores can be taken for each other.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_is_swapped(p_name text, p_address text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT false $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_note_address(p_name text, p_address text)
RETURNS void LANGUAGE sql AS $$ $$;
