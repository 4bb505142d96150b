-- Whose a store is. The caller reads its marker first, and passes that as `p_marker`, or NULL if there is none.
-- `p_siblings` names the caller's other stores.

-- Changes nothing.
--   ours      without a marker, this is the first test alone
--   agreed    whether the siblings' markers speak for this database too, or they have none
--   siblings  what identifies each of those: the id in its marker, or else its address
--   swapped   whether its name leads to the address of another of the host's stores
CREATE OR REPLACE FUNCTION knowledge_lifecycle.judge_store(
    p_name text, p_address text, p_marker jsonb, p_siblings text[],
    OUT installation uuid, OUT database text, OUT ours boolean, OUT agreed boolean, OUT siblings text[], OUT swapped boolean)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    installation := installation_id();
    database := database_identity();
    IF p_marker IS NULL THEN
        -- The store may have had another name.
        ours := coalesce(
            (SELECT o.owner IS NOT DISTINCT FROM database FROM store_owners o WHERE o.address = p_address
             ORDER BY o.name = p_name DESC, o.run = database_run() DESC, 1 LIMIT 1),
            is_original());
    ELSE
        -- A standby removes nothing, and may not have received the token yet.
        ours := p_marker ->> 'database' = database AND (pg_is_in_recovery() OR knows_token(p_marker ->> 'token'));
    END IF;
    SELECT coalesce(array_agg(coalesce(o.store, o.address) ORDER BY o.name), '{}') INTO siblings
    FROM store_owners o WHERE o.name = ANY (p_siblings);
    agreed := markers_agree(p_siblings);
    swapped := host_is_swapped(p_name, p_address);
END $$;

-- Whether none of these stores' markers is another database's, and one has been read since the database started.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.markers_agree(p_names text[])
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        bool_and(o.owner IS NOT DISTINCT FROM knowledge_lifecycle.database_identity())
            AND bool_or(o.run = knowledge_lifecycle.database_run()),
        true)
    FROM knowledge_lifecycle.store_owners o WHERE o.name = ANY (p_names) AND o.store IS NOT NULL
$$;

-- Writes only what has changed, since it is called for every batch.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.record_owner(p_row knowledge_lifecycle.store_owners)
RETURNS void LANGUAGE plpgsql SET lock_timeout = '5s' AS $$
BEGIN
    PERFORM host_note_address(p_row.name, p_row.address);
    IF NOT EXISTS (SELECT FROM store_owners o WHERE o.name = p_row.name AND o = p_row) THEN
        INSERT INTO store_owners VALUES (p_row.*) ON CONFLICT (name) DO UPDATE
        SET address = excluded.address, store = excluded.store, owner = excluded.owner, run = excluded.run;
        UPDATE installation i SET original = p_row.owner WHERE i.original IS NULL AND p_row.owner IS NOT NULL;
    END IF;
END $$;

-- Judges, remembers the verdict, and gives the owner the token for its marker. It returns no row if the caller has read
-- another installation's marker, or has a batch with `p_fence` and `p_events` that came from another database.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.check_store(
    p_installation text, p_name text, p_address text, p_marker jsonb, p_siblings text[], p_fresh boolean,
    p_fence text, p_events text[])
RETURNS TABLE (
    installation uuid, database text, ours boolean, agreed boolean, siblings text[], swapped boolean, token text, at timestamptz)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    SELECT * INTO installation, database, ours, agreed, siblings, swapped FROM judge_store(p_name, p_address, p_marker, p_siblings);
    IF installation::text <> p_installation OR p_fence IS NOT NULL AND NOT EXISTS (
        SELECT FROM @events@ e WHERE e.id = ANY (p_events::uuid[]) AND e.fencing_token = p_fence)
    THEN
        RETURN;
    END IF;
    IF (ours OR p_marker IS NOT NULL) AND NOT swapped THEN
        PERFORM record_owner((p_name, p_address, p_marker ->> 'store', CASE WHEN ours THEN database END, database_run()));
    END IF;
    IF ours THEN
        SELECT * INTO token, at FROM current_token(p_fresh);
    END IF;
    RETURN NEXT;
END $$;

-- Comes before a marker is written for a store that was not ours, and gives the token for it.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.begin_adoption(p_name text, OUT token text, OUT at timestamptz)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    UPDATE installation SET adopted_at = clock_timestamp();
    INSERT INTO cleanup_history (action, details) VALUES ('store.adopt', jsonb_build_object('store', p_name));
    SELECT * INTO token, at FROM current_token(true);
END $$;

-- `p_store` is the id in the marker that was written, or NULL if none could be.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.finish_adoption(p_name text, p_address text, p_store text)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    PERFORM record_owner((p_name, p_address, p_store, database_identity(), database_run()));
    -- The former owner may have worked until now.
    UPDATE installation SET adopted_at = clock_timestamp();
    PERFORM wake('{store_not_ours, store_swapped}', 2147483647);
    RETURN true;
END $$;

-- After a take-over of all its stores, which `p_names` names, this database stands in for the original.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.become_original(p_names text[])
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
BEGIN
    DELETE FROM store_owners o WHERE o.name <> ALL (p_names) AND o.owner IS DISTINCT FROM database_identity();
    UPDATE installation SET original = database_identity();
    RETURN true;
END $$;

-- For a command that has no store's settings: the stores that were not this database's when they were last looked at.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.stores_not_ours()
RETURNS SETOF text LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
    SELECT o.name FROM store_owners o WHERE o.owner IS DISTINCT FROM database_identity() ORDER BY o.name
$$;

-- Says why due events wait while the journal is another database's, since no claim gets them. Returns how many.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.await_ownership(p_types text[], p_size integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_due uuid[] := ARRAY(
        SELECT unnest(due_events(t.name, a.alone, v_now, v_now, p_size))
        FROM unnest(p_types) t (name), (VALUES (false), (true)) a (alone));
    v_free uuid[] := park(v_due);
BEGIN
    UPDATE @events@ e
    SET status = 'retry_scheduled', safe_reason_code = 'store_not_ours', next_retry_at = v_now + interval '15 min',
        updated_at = v_now
    WHERE e.id = ANY (v_free);
    RETURN cardinality(v_due);
END $$;
