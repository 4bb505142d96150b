"""Compares rows and receipts with the ledger. Uses none of the product's SQL."""

ALWAYS = {
    "succeeded events with work left": """
        SELECT count(*) FROM knowledge_lifecycle.cleanup_events
        WHERE status = 'succeeded' AND id IN (SELECT event FROM knowledge_lifecycle.captured_items)""",
}
OBJECTS = "SELECT object, bool_and(released_by IS NOT NULL) FROM drill.names GROUP BY 1"
DOOMED_ROWS = """
    SELECT l.id, count(*) FROM drill.files l JOIN chunk c ON c.file_id = l.id
    WHERE $1::text IS NULL OR l.tenant = $1 GROUP BY 1"""
DOOMED_OBJECTS = """
    SELECT object FROM drill.names GROUP BY 1
    HAVING count(*) = 1 AND bool_and(released_by IS NOT NULL AND ($1::text IS NULL OR tenant = $1))"""
COUNTS = {"brakes tripped": "SELECT count(*) FROM knowledge_lifecycle.cleanup_history WHERE action = 'brake.trip'"}

_FILES = """(
    SELECT l.*, f.id IS NOT NULL AS present, coalesce(c.chunks, 0) AS chunks_left, coalesce(c.needed, 0) AS needed_left
    FROM drill.files l LEFT JOIN file f USING (id) LEFT JOIN (
        SELECT file_id, count(*), count(*) FILTER (WHERE content <> 'earlier life') FROM chunk GROUP BY 1
    ) c (id, chunks, needed) USING (id)) files"""

AT_THE_END = {
    "orphaned rows": f"SELECT coalesce(sum(present::int + chunks_left), 0)::int FROM {_FILES} WHERE fate <> 'live'",
    "live rows lost": f"""
        SELECT coalesce(sum((NOT present)::int + needed - needed_left), 0)::int FROM {_FILES} WHERE fate = 'live'""",
    "captured values left": """
        SELECT (SELECT count(*) FROM knowledge_lifecycle.captured_items)
            + (SELECT count(*) FROM knowledge_lifecycle.mention_questions)
            + (SELECT count(*) FROM knowledge_lifecycle.remembered
               WHERE key NOT IN (SELECT jsonb_array_elements_text(body) FROM note))""",
    # The events of a chain share its rows between them, so each tenant's receipts are added up.
    "false receipts": f"""
        WITH claimed AS (
            SELECT organization_id AS tenant, sum(c.value::int) FILTER (WHERE c.key = 'rows_deleted') AS rows,
                sum(c.value::int) FILTER (WHERE c.key ~ '^objects_(deleted|missing|shared)$') AS objects,
                sum(c.value::int) FILTER (WHERE c.key = 'objects_shared') AS shared
            FROM knowledge_lifecycle.cleanup_events, jsonb_each_text(safe_metadata) c GROUP BY 1
        ), removed AS (
            SELECT tenant, sum(chunks - chunks_left + (fate <> 'deleted' AND NOT present)::int) AS rows
            FROM {_FILES} GROUP BY 1
        ), released AS (
            SELECT tenant, count(*) AS objects, count(*) FILTER (WHERE names > 1) AS may_be_shared,
                count(*) FILTER (WHERE named) AS must_be_shared
            FROM (
                SELECT *, count(*) OVER same AS names, bool_or(released_by IS NULL) OVER same AS named
                FROM drill.names WINDOW same AS (PARTITION BY object)) n
            WHERE released_by IS NOT NULL GROUP BY 1)
        SELECT count(*) FROM claimed c FULL JOIN removed r USING (tenant) FULL JOIN released o USING (tenant)
        WHERE coalesce(c.rows, 0) <> coalesce(r.rows, 0) OR coalesce(c.objects, 0) <> coalesce(o.objects, 0)
            OR coalesce(c.shared, 0) NOT BETWEEN coalesce(o.must_be_shared, 0) AND coalesce(o.may_be_shared, 0)""",
}
