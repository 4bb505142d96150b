-- PostgreSQL refuses to change a foreign table's rows through a parent that has a trigger with transition tables.

CREATE OR REPLACE FUNCTION knowledge_lifecycle.foreign_parts(p_relation oid)
RETURNS SETOF regclass LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_foreign_table) THEN
        RETURN QUERY SELECT f.ftrelid::regclass FROM pg_foreign_table f WHERE f.ftrelid IN (SELECT parts_of(p_relation));
    END IF;
END $$;

-- Takes those triggers off each table above a foreign one, until `migrate`. The row trigger captures in their place.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.make_way_for_foreign_parts()
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_found record;
BEGIN
    FOR v_found IN
        SELECT t.name AS root, 'reconciler_capture_row' = ANY (t.triggers) AS by_row, g.tgname, g.tgrelid::regclass AS parent
        FROM (SELECT * FROM model_tables t WHERE EXISTS (SELECT FROM foreign_parts(to_regclass(t.name))) OFFSET 0) t,
            LATERAL (SELECT to_regclass(t.name)::oid UNION ALL SELECT * FROM parts_of(to_regclass(t.name))) member (id)
        JOIN pg_trigger g ON g.tgrelid = member.id AND g.tgname IN ('reconciler_capture_delete', 'reconciler_capture_update')
        WHERE EXISTS (SELECT FROM foreign_parts(member.id))
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', v_found.tgname, v_found.parent);
        IF v_found.by_row THEN
            EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER reconciler_capture_row', v_found.root);
        END IF;
    END LOOP;
END $$;
