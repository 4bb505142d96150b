_SCHEMA = """
    WITH spaces AS (SELECT oid FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema)'),
    relations AS (SELECT * FROM pg_class WHERE relnamespace IN (TABLE spaces))
    SELECT concat_ws(' ', pg_get_functiondef(oid), has_function_privilege('public', oid, 'EXECUTE'))
    FROM pg_proc WHERE pronamespace IN (TABLE spaces) AND prokind <> 'a'
    UNION ALL SELECT concat_ws(' ', pg_get_triggerdef(oid), tgenabled) FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT concat_ws(' ', pg_get_indexdef(indexrelid), indisvalid)
    FROM pg_index WHERE indrelid IN (SELECT oid FROM relations)
    UNION ALL SELECT concat_ws(' ', oid::regclass, relkind, relreplident, reloptions, pg_get_viewdef(oid))
    FROM relations
    UNION ALL SELECT concat_ws(' ', attrelid::regclass, attname, format_type(atttypid, atttypmod), attnotnull,
        pg_get_expr(adbin, adrelid))
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid IN (SELECT oid FROM relations) AND attnum > 0 AND NOT attisdropped
    UNION ALL SELECT concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE connamespace IN (TABLE spaces)
    UNION ALL SELECT oid::regtype::text FROM pg_type WHERE typnamespace IN (TABLE spaces)
    UNION ALL SELECT concat_ws(' ', version, ready_version, oldest_served) FROM knowledge_lifecycle.schema_version
"""


async def schema_of(db):
    return {row[0] for row in await db.fetch(_SCHEMA)}
