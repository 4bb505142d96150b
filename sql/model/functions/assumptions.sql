-- What the compiled rules assume of the catalog. `migrate` records the facts of each table, and they must stay true.

-- A type's family, whose members give the same text for a value, and how much this member can hold.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.type_family(
    p_type oid, p_modifier integer, OUT base oid, OUT family text, OUT width integer)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_unlimited CONSTANT integer := 2147483647;
    v_type record;
BEGIN
    LOOP
        SELECT y.oid, y.typname, y.typtype, y.typbasetype, y.typtypmod, y.typlen INTO v_type FROM pg_type y WHERE y.oid = p_type;
        EXIT WHEN v_type.typtype IS DISTINCT FROM 'd';
        p_type := v_type.typbasetype;
        p_modifier := v_type.typtypmod;
    END LOOP;
    base := v_type.oid;
    family := CASE WHEN v_type.typname = 'varchar' THEN 'text' WHEN v_type.typname IN ('int2', 'int4', 'int8') THEN 'integer'
        -- The lower half of this modifier is the scale, which changes the text.
        WHEN v_type.typname = 'numeric' AND p_modifier >= 0 THEN format('numeric with scale %s', (p_modifier - 4) & 65535)
        ELSE v_type.typname END;
    width := CASE WHEN family = 'integer' THEN v_type.typlen WHEN p_modifier < 0 THEN c_unlimited ELSE p_modifier END;
END $$;

-- Each fact continues a sentence about the table. It also holds with a greater `width`. Every step asks this of each
-- table, so it is inlined, and takes no whole row of `model_tables`, whose long texts would be unpacked each time.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.catalog_facts(p_relation oid, p_columns name[], p_indexed jsonb)
RETURNS TABLE (fact text, width integer) LANGUAGE sql STABLE AS $$
    SELECT format('was owned by %I', pg_get_userbyid(c.relowner)), 0 FROM pg_class c WHERE c.oid = p_relation
    UNION ALL
    SELECT 'was not a part of another table', 0 WHERE NOT EXISTS (SELECT FROM pg_inherits i WHERE i.inhrelid = p_relation OFFSET 0)
    UNION ALL
    SELECT f.* FROM (
        SELECT a.attname, a.atttypid, a.atttypmod, a.attcollation FROM pg_attribute a
        WHERE a.attrelid = p_relation AND a.attname = ANY (p_columns) OFFSET 0) a,
        knowledge_lifecycle.type_family(a.atttypid, a.atttypmod) y, LATERAL (
        SELECT format('had a column %I of the type %s', a.attname, y.family), y.width
        UNION ALL
        SELECT format('had the collation %I for %I', l.collname, a.attname), 0 FROM pg_collation l WHERE l.oid = a.attcollation
        UNION ALL
        SELECT format('had the label %L for %I', n.enumlabel, a.attname), 0 FROM pg_enum n
        WHERE n.enumtypid IN (y.base, (SELECT e.typelem FROM pg_type e WHERE e.oid = y.base))) f
    UNION ALL
    SELECT format('had an index on (%s)', array_to_string(wanted.columns, ', ')), 0
    FROM jsonb_to_recordset(p_indexed) wanted (columns name[])
    WHERE EXISTS (
        SELECT FROM pg_index i
        WHERE i.indrelid = p_relation AND i.indisvalid AND i.indpred IS NULL AND wanted.columns = ARRAY(
            SELECT (SELECT a.attname FROM pg_attribute a WHERE a.attrelid = p_relation AND a.attnum = i.indkey[n])
            FROM generate_series(0, least(cardinality(wanted.columns), i.indnkeyatts) - 1) n) OFFSET 0)
$$;

-- table_faults() speaks for a table or a column that is missing.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.broken_assumptions()
RETURNS TABLE (identity text, name text, fact text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT t.identity, t.name, was.key FROM (
        SELECT t.*, (SELECT jsonb_object_agg(f.fact, f.width) FROM catalog_facts(t.id, t.columns, t.indexed) f) AS facts
        FROM (SELECT t.identity, t.name, t.columns, t.indexed, t.assumed, to_regclass(t.name)::oid AS id FROM model_tables t OFFSET 0) t
        OFFSET 0) t, jsonb_each(t.assumed) was
    WHERE t.facts IS DISTINCT FROM t.assumed AND (t.facts -> was.key >= was.value) IS NOT TRUE AND CASE
        -- A new owner is the cause of the privileges that table_faults() misses.
        WHEN was.key ^@ 'was owned by' THEN t.id IS NOT NULL
        ELSE NOT EXISTS (SELECT FROM table_faults(t.name, '{}', t.columns)) END;
END $$;
