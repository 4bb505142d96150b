-- Rows can go without any trigger firing. That leaves traces in the catalog, so it is compared with its last state.
-- Nothing here locks a table of the application's.

-- It changes with a restore or a major upgrade, after which oids and transaction ids cannot be compared. Nothing
-- else rewrites the row that ties a table to its type, whereas the rows of both change with their owner.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.catalog_epoch()
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT concat_ws('/', c.system_identifier, d.objid, d.xmin) FROM pg_control_system() c, pg_depend d
    WHERE d.classid = 'pg_type'::regclass AND d.objid = 'knowledge_lifecycle.watched_relations'::regtype AND d.deptype = 'i'
$$;

-- Whether the oids and transaction ids of the last look still hold. A stored look may name its epoch by our row type.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.same_epoch()
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_names text[] := ARRAY[catalog_epoch(), (
        SELECT concat_ws(' ', y.oid, y.xmin) FROM pg_type y WHERE y.oid = 'knowledge_lifecycle.watched_relations'::regtype)];
BEGIN
    RETURN NOT EXISTS (SELECT FROM watched_relations w WHERE w.epoch <> ALL (v_names));
END $$;

-- Maps what each of these triggers does to the version of its row, which is new after it was disabled and enabled
-- again. NULL unless all of them fire.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.trigger_versions(p_relation oid, p_names name[])
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(concat_ws(' ', g.tgname, g.tgfoid, g.tgtype, g.tgoldtable, g.tgnewtable, md5(g.tgargs)), g.xmin::text)
        FROM pg_trigger g
        WHERE g.tgrelid = p_relation AND g.tgname = ANY (p_names) AND g.tgenabled = 'A'
            AND (SELECT p.pronamespace FROM pg_proc p WHERE p.oid = g.tgfoid) = 'knowledge_lifecycle'::regnamespace
        HAVING count(*) = cardinality(p_names));
END $$;

-- The tables that have rules, or had them at the last look. One that was renamed is followed, until another with our
-- triggers has its name or `p_by_name` says that `migrate` has just resolved the names.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.watched_tables(p_by_name boolean)
RETURNS TABLE (source text, name text, relation oid) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT coalesce(t.identity, w.source), coalesce(t.name, w.name), coalesce((
        SELECT c.oid FROM pg_class c
        WHERE c.oid = w.relation AND (t.name IS NULL
            OR NOT p_by_name AND trigger_versions(to_regclass(t.name), '{reconciler_capture_delete}') IS NULL)),
        to_regclass(t.name))
    FROM (SELECT m.identity, m.name FROM model_tables m WHERE m.declared) t
    FULL JOIN (SELECT * FROM watched_relations r WHERE r.is_root AND (SELECT same_epoch())) w ON w.source = t.identity;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.relations_now(p_by_name boolean)
RETURNS knowledge_lifecycle.watched_relations[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_epoch text := catalog_epoch();
BEGIN
    RETURN ARRAY(
        SELECT ROW(t.source, m.is_root, CASE WHEN m.is_root THEN t.name ELSE c.name END, c.oid, v_epoch,
            coalesce(own.versions, CASE WHEN c.relispartition AND c.relkind <> 'f' THEN trigger_versions(c.oid, '{reconciler_capture_row}') END),
            c.attached, CASE WHEN own.versions IS NULL THEN c.relfilenode END,
            own.versions IS NULL AND c.relfilenode NOT IN (0, c.oid) AND c.version <> c.attached)::watched_relations
        FROM watched_tables(p_by_name) t
        CROSS JOIN LATERAL (SELECT t.relation, true UNION ALL SELECT p.id, false FROM parts_of(t.relation) p (id)) m (id, is_root)
        LEFT JOIN LATERAL (
            SELECT c.oid, c.relkind, c.relispartition, c.relfilenode, c.xmin::text AS version,
                format('%s.%I', c.relnamespace::regnamespace, c.relname) COLLATE "default" AS name,
                (SELECT min(i.xmin::text) FROM pg_inherits i WHERE i.inhrelid = c.oid AND NOT m.is_root) AS attached
            FROM pg_class c WHERE c.oid = m.id OFFSET 0) c ON true
        CROSS JOIN trigger_versions(c.oid, statement_triggers()) own (versions)
        ORDER BY 1);
END $$;

-- The gaps between the last look and this one. A table has none before it has been seen with all its triggers.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.gaps_before(p_now knowledge_lifecycle.watched_relations[])
RETURNS TABLE (source text, name text, kind text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_same_epoch boolean := same_epoch();
BEGIN
    RETURN QUERY
    WITH keyed AS (
        SELECT r.*, CASE WHEN r.is_root THEN '' WHEN v_same_epoch THEN r.relation::text ELSE r.name END AS key
        FROM (SELECT false AS current, w.* FROM watched_relations w UNION ALL SELECT true, n.* FROM unnest(p_now) n) r
    ), found AS (
        SELECT DISTINCT coalesce(was.source, now.source) AS source, CASE
            WHEN now.is_root AND (now.relation IS NULL OR v_same_epoch AND was.relation IS DISTINCT FROM now.relation)
                THEN 'table_replaced'
            WHEN now.key IS NULL THEN 'partition_dropped'
            WHEN now.triggers IS NULL OR was.key IS NOT NULL AND was.triggers IS NULL OR v_same_epoch AND EXISTS (
                SELECT FROM jsonb_each(was.triggers) g WHERE now.triggers -> g.key <> g.value) THEN 'trigger_disabled'
            -- A dump carries triggers, so a partition that has lost its own is another of that name.
            WHEN NOT v_same_epoch AND was.triggers::text LIKE '%"reconciler_capture_delete %'
                AND now.triggers::text LIKE '%"reconciler_capture_row %' THEN 'partition_dropped'
            WHEN was.key IS NULL AND now.rewritten
                OR v_same_epoch AND was.filenode <> (SELECT c.relfilenode FROM pg_class c WHERE c.oid = now.relation)
                THEN 'truncate_missed'
            WHEN v_same_epoch AND was.attached <> now.attached THEN 'partition_dropped' END AS kind
        FROM (SELECT * FROM keyed k WHERE NOT k.current) was
        FULL JOIN (SELECT * FROM keyed k WHERE k.current) now ON now.source = was.source AND now.key = was.key)
    SELECT f.source, n.name, f.kind FROM found f JOIN unnest(p_now) n ON n.source = f.source AND n.is_root
    WHERE f.kind IS NOT NULL AND f.source IN (SELECT w.source FROM watched_relations w);
END $$;

-- The caller holds watch_lock(), and has recorded the gaps before this state.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.remember_relations(p_now knowledge_lifecycle.watched_relations[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_watched text[] := ARRAY(
        SELECT t.identity FROM model_tables t
        WHERE t.declared AND (t.identity IN (SELECT w.source FROM watched_relations w)
            OR t.identity NOT IN (SELECT n.source FROM unnest(p_now) n WHERE n.triggers IS NULL)));
    v_kept watched_relations[] := ARRAY(SELECT n FROM unnest(p_now) n WHERE n.source = ANY (v_watched) ORDER BY n);
BEGIN
    IF v_kept <> ARRAY(SELECT w FROM watched_relations w ORDER BY w) THEN
        DELETE FROM watched_relations;
        INSERT INTO watched_relations SELECT * FROM unnest(v_kept);
    END IF;
END $$;

-- For a partition whose triggers we have just replaced. The rest is left for the next look to compare.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.remember_equipped(p_part oid)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE watched_relations w SET triggers = trigger_versions(p_part, statement_triggers())
    WHERE w.relation = p_part AND w.triggers IS NOT NULL;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.statement_triggers()
RETURNS name[] LANGUAGE sql IMMUTABLE AS $$
    SELECT '{reconciler_capture_delete, reconciler_capture_update, reconciler_capture_truncate}'::name[]
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.watch_lock()
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$ SELECT 5425817195384459351 $$;
