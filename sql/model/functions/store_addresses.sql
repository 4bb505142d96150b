-- A relative locator finds its store by a name. If the settings give that name the address of another store, its pending
-- deletes would remove that one's objects.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_is_swapped(p_name text, p_address text)
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM model_stores s JOIN store_addresses other ON other.address = p_address AND other.identity <> s.identity
        -- A store that is new may begin where one was that has left the model.
        WHERE s.name = p_name AND (
            s.identity IN (SELECT a.identity FROM store_addresses a) OR other.identity IN (SELECT m.identity FROM model_stores m)));
END $$;

-- Writes only what has changed, since it is called for every batch.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_note_address(p_name text, p_address text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    INSERT INTO store_addresses
    SELECT p_address, s.identity FROM model_stores s
    WHERE s.name = p_name AND NOT EXISTS (SELECT FROM store_addresses a WHERE a.address = p_address AND a.identity = s.identity) LIMIT 1
    ON CONFLICT (address) DO UPDATE SET identity = excluded.identity;
END $$;
