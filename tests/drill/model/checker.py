"""Compares rows and receipts with the ledger. Only the check of proofs uses the product's SQL."""

from tests.drill.model import media
from tests.drill.model import vectors_checker as vectors
from tests.drill.model.proofs import check as check_proofs  # noqa: F401

ALWAYS = {
    "succeeded events with work left": """
        SELECT event FROM (SELECT DISTINCT event FROM knowledge_lifecycle.captured_items) c WHERE (
            SELECT status = 'succeeded' AND updated_at >= $1 FROM knowledge_lifecycle.cleanup_events
            WHERE id = c.event)""",
}
# Only rows that a DELETE has removed. Objects pass on also while the drill only waits, so that does not count.
DELETES = """SELECT (SELECT count(*) FROM drill.names WHERE released_by NOT IN ('passing', 'update')) + (
    SELECT count(*) FROM (
        SELECT owner FROM drill.owned WHERE released UNION SELECT owner FROM drill.vectors WHERE released
        EXCEPT SELECT id FROM album EXCEPT SELECT id FROM gallery EXCEPT SELECT id FROM paper) gone)"""
OBJECTS = """SELECT object, bool_and(released_by IS NOT NULL) FROM drill.names GROUP BY 1
    UNION ALL SELECT thing, bool_and(released) FROM drill.owned WHERE NOT is_row GROUP BY 1"""
_MEDIA_ROWS = "(SELECT id FROM blob UNION ALL SELECT id FROM variant UNION ALL SELECT id FROM attachment)"
_IN_SCOPE = "l.at >= $1 AND ($2::text IS NULL OR l.tenant = $2)"
DOOMED_ROWS = f"""
    SELECT l.id, c.count FROM drill.files l, LATERAL (SELECT count(*) FROM chunk WHERE file_id = l.id) c
    WHERE {_IN_SCOPE} AND c.count > 0
    UNION ALL SELECT DISTINCT thing, 1 FROM drill.owned l
    WHERE is_row AND released AND {_IN_SCOPE} AND EXISTS (SELECT FROM {_MEDIA_ROWS} r WHERE r.id = l.thing)"""
DOOMED_OBJECTS = f"""
    SELECT object FROM drill.names l
    WHERE released_by <> 'passing' AND {_IN_SCOPE} AND (SELECT count(*) = 1 FROM drill.names WHERE object = l.object)
    UNION ALL SELECT thing FROM drill.owned l WHERE NOT is_row AND released AND {_IN_SCOPE}"""
COUNTS = {
    **vectors.COUNTS,
    **{
        f"files released by the scene {scene}": f"SELECT count(*) FROM drill.names WHERE released_by = '{scene}'"
        for scene in ("bulk", "single", "cascade", "update", "shared", "comes_back", "chain", "late_writer", "passing")
    },
    **{
        f"rows of {kind} that released something": f"""
            SELECT count(DISTINCT owner) FROM drill.owned WHERE kind = '{kind}' AND released"""
        for kind in ("album", "gallery", "post")
    },
    "brakes tripped": "SELECT count(*) FROM knowledge_lifecycle.cleanup_history WHERE action = 'brake.trip'",
    "soft deletes taken back": "SELECT count(DISTINCT owner) FROM drill.owned WHERE undeleted",
    "objects released from folders": "SELECT count(*) FROM drill.owned WHERE kind = 'album' AND released",
    "objects released from lists": "SELECT count(*) FROM drill.owned WHERE kind = 'gallery' AND released",
    "rows released down chains": "SELECT count(DISTINCT thing) FROM drill.owned WHERE is_row AND released",
}

_PROOFS = """(
    SELECT subject, object, event, outcome, at FROM knowledge_lifecycle.cleanup_proofs
    UNION ALL
    SELECT l.subject, l.object, g.event, CASE l.missing WHEN true THEN 'missing' WHEN false THEN 'deleted' END, g.at
    FROM knowledge_lifecycle.proof_lines l JOIN knowledge_lifecycle.proof_pages g ON g.id = l.page) proofs"""
_FILES = """(
    SELECT l.*, f.id IS NOT NULL AS present, coalesce(c.chunks, 0) AS chunks_left, coalesce(c.needed, 0) AS needed_left,
        coalesce(c.late, 0) AS late
    FROM drill.files l LEFT JOIN file f USING (id) LEFT JOIN (
        SELECT file_id, count(*), count(*) FILTER (WHERE content <> 'earlier life'),
            count(*) FILTER (WHERE content = 'late')
        FROM chunk GROUP BY 1
    ) c (id, chunks, needed, late) USING (id)) files"""
_CHAINED = f"""(
    SELECT thing, tenant, bool_and(released) AS doomed, thing IN {_MEDIA_ROWS} AS present
    FROM drill.owned WHERE is_row GROUP BY 1, 2) chained"""
_MEDIA_SOURCES = ", ".join(f"'public.{name}'" for name in media.NAMES)

AT_THE_END = {
    **vectors.AT_THE_END,
    "orphaned rows of chains": f"SELECT thing FROM {_CHAINED} WHERE doomed AND present",
    "live rows of chains lost": f"SELECT thing FROM {_CHAINED} WHERE NOT doomed AND NOT present",
    # A page of a folder that was removed just before a crash is never counted, so objects have only an upper bound.
    "false receipts of folders, lists and chains": f"""
        WITH claimed AS (
            SELECT organization_id AS tenant, sum((safe_metadata ->> 'rows_deleted')::int) AS rows,
                sum((safe_metadata ->> 'objects_deleted')::int) AS objects
            FROM knowledge_lifecycle.cleanup_events WHERE source IN ({_MEDIA_SOURCES}) GROUP BY 1
        ), removed AS (
            SELECT tenant, count(*) AS rows FROM {_CHAINED} WHERE NOT present GROUP BY 1
        ), released AS (
            SELECT tenant, count(*) AS objects FROM drill.owned WHERE released AND NOT is_row GROUP BY 1)
        SELECT jsonb_build_object('claimed', c, 'removed', r, 'released', o)
        FROM claimed c FULL JOIN removed r USING (tenant) FULL JOIN released o USING (tenant)
        WHERE coalesce(c.rows, 0) <> coalesce(r.rows, 0) OR c.objects > coalesce(o.objects, 0)""",
    "orphaned rows": f"SELECT id FROM {_FILES} WHERE fate <> 'live' AND (present OR chunks_left > late)",
    "orphaned previews": "SELECT message FROM preview WHERE NOT kept EXCEPT SELECT id FROM message",
    "live previews lost": "SELECT id FROM message EXCEPT SELECT message FROM preview",
    "live rows lost": f"SELECT id FROM {_FILES} WHERE fate = 'live' AND (NOT present OR needed <> needed_left)",
    "captured values left": """
        SELECT event::text FROM knowledge_lifecycle.captured_items
        UNION ALL SELECT statement::text FROM knowledge_lifecycle.captures
        UNION ALL SELECT key FROM knowledge_lifecycle.mention_questions
        UNION ALL SELECT key FROM knowledge_lifecycle.remembered
            WHERE key NOT IN (SELECT jsonb_array_elements_text(body) FROM note)""",
    "objects with two proofs from one event": f"""
        SELECT subject FROM {_PROOFS} WHERE outcome IN ('deleted', 'missing', 'shared')
        GROUP BY subject, object, event HAVING count(subject) > 1""",
    # The events of a chain share its rows between them, so each tenant's receipts are added up.
    "false receipts": f"""
        WITH claimed AS (
            SELECT organization_id AS tenant, sum(c.value::int) FILTER (WHERE c.key = 'rows_deleted') AS rows,
                -- What was remembered has been counted once already.
                sum(c.value::int) FILTER (
                    WHERE c.key ~ '^objects_(deleted|missing|shared)$' AND cause <> 'recheck') AS objects,
                sum(c.value::int) FILTER (WHERE c.key = 'objects_shared' AND cause <> 'recheck') AS shared
            FROM knowledge_lifecycle.cleanup_events, jsonb_each_text(safe_metadata) c
            WHERE source NOT IN ('public.message', {_MEDIA_SOURCES}, {vectors.SOURCES}) GROUP BY 1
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
        SELECT jsonb_build_object('claimed', c, 'removed', r, 'released', o)
        FROM claimed c FULL JOIN removed r USING (tenant) FULL JOIN released o USING (tenant)
        WHERE coalesce(c.rows, 0) <> coalesce(r.rows, 0) OR coalesce(c.objects, 0) <> coalesce(o.objects, 0)
            OR coalesce(c.shared, 0) NOT BETWEEN coalesce(o.must_be_shared, 0) AND coalesce(o.may_be_shared, 0)""",
}

# The files that $1 concerns and all that share their objects, with the subjects and events of their proofs.
RELATED = f"""
    WITH files AS (
        SELECT file FROM drill.names WHERE object IN (SELECT object FROM drill.names WHERE $1 IN (file, object))
        UNION ALL SELECT message FROM preview WHERE message = $1
        UNION ALL SELECT owner FROM drill.owned WHERE $1 IN (owner, thing)
        UNION ALL SELECT owner FROM drill.vectors WHERE $1 IN (owner, tenant, collection || '/' || id) LIMIT 12),
    subjects AS (
        SELECT knowledge_lifecycle.row_subject(t.name, file, NULL) AS subject
        FROM files, knowledge_lifecycle.model_tables t)
    TABLE files UNION SELECT subject::text FROM subjects
    UNION SELECT event::text FROM {_PROOFS} WHERE subject IN (TABLE subjects)"""
EXPLAIN = {
    "ledger": """
        SELECT l.*, f.path, (SELECT count(*) FROM chunk WHERE file_id = l.id) AS chunks_left,
            EXISTS (SELECT FROM link WHERE file_id = l.id) AS linked,
            EXISTS (SELECT FROM note WHERE body ? l.id) AS mentioned
        FROM drill.files l LEFT JOIN file f USING (id) WHERE l.id = ANY ($1)""",
    "name": """
        SELECT *, EXISTS (SELECT FROM drill.stored s WHERE s.object = n.object) AS stored
        FROM drill.names n WHERE file = ANY ($1)""",
    "owned": """
        SELECT *, EXISTS (SELECT FROM drill.stored s WHERE s.object = o.thing) AS stored
        FROM drill.owned o WHERE owner = ANY ($1)""",
    "vectors": """
        SELECT *, (collection, id) IN (TABLE drill.stored_vectors) AS stored
        FROM drill.vectors WHERE owner = ANY ($1)""",
    "event and receipt": "SELECT * FROM knowledge_lifecycle.cleanup_events WHERE id::text = ANY ($1)",
    "preview and event": """
        SELECT p.*, e FROM preview p LEFT JOIN knowledge_lifecycle.cleanup_events e ON e.organization_id = p.tenant
        WHERE p.message = ANY ($1)""",
    "item": "SELECT * FROM knowledge_lifecycle.captured_items WHERE event::text = ANY ($1) OR rendered && $1",
    "remembered": "SELECT * FROM knowledge_lifecycle.remembered WHERE key = ANY ($1)",
    "proof": f"SELECT * FROM {_PROOFS} WHERE subject::text = ANY ($1) ORDER BY at",
}
