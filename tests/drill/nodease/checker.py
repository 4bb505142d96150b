"""Compares rows, objects, audit rows and receipts with the ledger. Uses none of the product's SQL."""

from reconciler.sandbox.host import RETRIEVABLE

ALWAYS = {
    "deleted chunks seen by retrieval": f"""
        SELECT l.id FROM drill.documents l, LATERAL ({RETRIEVABLE} AND d.id = l.id OFFSET 0) c
        WHERE l.deleted AND l.at >= $1""",
}
DELETES = "SELECT count(*) FROM drill.deletes"
OBJECTS = "SELECT object, bool_and(deleted) FROM drill.documents GROUP BY 1"
_IN_SCOPE = "l.at >= $1 AND ($2::uuid IS NULL OR $2 = (SELECT organization_id FROM knowledge_bases WHERE id = l.kb))"
# An undone document stays in the count, so that its rows do not seem to have gone.
DOOMED_ROWS = f"""
    SELECT l.id, (SELECT count(*) + 1 FROM document_chunks WHERE document_id = l.id) FROM drill.documents l
    WHERE l.deleted_as IS NOT NULL AND {_IN_SCOPE} AND EXISTS (SELECT FROM documents WHERE id = l.id OFFSET 0)"""
DOOMED_OBJECTS = f"""
    SELECT object FROM drill.documents l
    WHERE deleted AND {_IN_SCOPE} AND CASE WHEN EXISTS (SELECT FROM documents WHERE id = l.id OFFSET 0)
        THEN (SELECT count(*) = 1 FROM drill.documents WHERE object = l.object) END"""
COUNTS = {
    "brakes tripped": "SELECT count(*) FROM knowledge_lifecycle.cleanup_history WHERE action = 'brake.trip'",
    "deletes undone": "SELECT count(*) FROM drill.deletes WHERE undone",
    "deletes in the journal": "SELECT count(DISTINCT event) FROM drill.journal WHERE kind = 'delete'",
}

AT_THE_END = {
    # An ingestion leaves two chunks retrievable. "Live objects lost" covers these documents' objects.
    "undone documents that are not whole": f"""
        SELECT l.id FROM drill.documents l
        LEFT JOIN (SELECT document_id, count(*) FROM ({RETRIEVABLE}) c GROUP BY 1) r (id, chunks) USING (id)
        LEFT JOIN (SELECT DISTINCT legacy_document_id FROM document_versions) v ON v.legacy_document_id = l.id
        WHERE l.deleted_as IS NOT NULL AND NOT l.deleted AND r.chunks IS DISTINCT FROM
            CASE WHEN v.legacy_document_id IS NOT NULL THEN 2 ELSE l.chunks END""",
    "undos without their cancelled event and audit row": """
        SELECT d.event FROM drill.deletes d JOIN knowledge_ingestion_outbox e ON e.id = d.event
        LEFT JOIN (SELECT DISTINCT audit_metadata ->> 'event_id' FROM audit_logs WHERE action ~ 'undo') a (event)
            ON a.event = d.event::text
        WHERE d.undone <> (e.status = 'cancelled') OR d.undone <> (a.event IS NOT NULL)""",
    "deleted rows left": """
        SELECT id FROM drill.documents l JOIN documents USING (id) WHERE l.deleted
        UNION ALL SELECT kb.id FROM drill.deletes d JOIN knowledge_bases kb ON kb.id = d.target WHERE NOT d.undone
        UNION ALL SELECT knowledge_base_id FROM document_versions WHERE legacy_document_id IS NULL
        UNION ALL SELECT c.document_id FROM document_chunks c JOIN document_versions v ON v.id = c.document_version_id
            WHERE v.status = 'superseded'""",
    "live documents lost": f"""
        SELECT id FROM drill.documents WHERE NOT deleted EXCEPT SELECT document_id FROM ({RETRIEVABLE}) c""",
    "deletes claimed before they were in the journal": "SELECT event FROM drill.unjournaled",
    "deletes that the journal lacks": """
        SELECT event FROM drill.deletes WHERE NOT undone
        EXCEPT SELECT event FROM drill.journal WHERE kind = 'delete'""",
    # A replay deletes only the documents that an entry names, and none for a delete that it takes for undone.
    "deleted documents that the journal lacks": """
        SELECT id FROM drill.documents WHERE deleted
        EXCEPT SELECT document FROM drill.journal j
        WHERE NOT EXISTS (SELECT FROM drill.journal u WHERE u.kind = 'undo' AND u.event = j.event)""",
    "undos that the journal lacks": """
        SELECT event FROM drill.deletes WHERE undone EXCEPT SELECT event FROM drill.journal WHERE kind = 'undo'""",
    "deletes without exactly one event and audit row": """
        SELECT coalesce(d.event, e.id, target) FROM drill.deletes d
        FULL JOIN (SELECT id FROM knowledge_ingestion_outbox WHERE event_type LIKE '%.purge') e ON e.id = d.event
        FULL JOIN (SELECT target_id::uuid, count(*) FROM audit_logs WHERE action = 'knowledge.delete' GROUP BY 1)
            a (target, n) USING (target)
        WHERE d.event IS NULL OR e.id IS NULL OR a.n IS DISTINCT FROM 1""",
    # A KB's events share its documents between them, so their receipts are added up.
    "false receipts": """
        WITH claimed AS (
            SELECT coalesce(d.kb, (e.safe_metadata ->> 'drill_kb')::uuid) AS kb,
                sum(c.value::int) FILTER (WHERE c.key = 'documents_deleted') AS documents,
                sum(c.value::int) FILTER (WHERE c.key = 'chunks_deleted') AS chunks,
                sum(c.value::int) FILTER (WHERE c.key ~ '^objects_(deleted|missing|shared)$') AS objects,
                sum(c.value::int) FILTER (WHERE c.key = 'objects_shared') AS shared
            FROM knowledge_ingestion_outbox e LEFT JOIN drill.deletes d ON d.event = e.id,
                jsonb_each_text(e.safe_metadata) c
            GROUP BY 1
        ), actual AS (
            SELECT kb, count(*) FILTER (WHERE deleted) AS documents, sum(chunks) AS chunks,
                count(*) FILTER (WHERE deleted AND names > 1) AS shared
            FROM (SELECT *, count(*) OVER (PARTITION BY object) AS names FROM drill.documents) l GROUP BY kb
        ), remaining AS (SELECT knowledge_base_id AS kb, count(*) AS chunks FROM document_chunks GROUP BY 1)
        SELECT kb FROM actual a LEFT JOIN claimed c USING (kb) LEFT JOIN remaining r USING (kb)
        WHERE coalesce(c.documents, 0) <> a.documents OR coalesce(c.objects, 0) <> a.documents
            OR coalesce(c.chunks, 0) <> a.chunks - coalesce(r.chunks, 0) OR c.shared > a.shared""",
}

# The documents that $1 concerns and all that share their objects, with their KBs and the events of both.
RELATED = """
    WITH objects AS (
        SELECT object FROM drill.documents WHERE $1 IN (id::text, kb::text, object)
            OR (SELECT target FROM drill.deletes WHERE event::text = $1) IN (id, kb) LIMIT 4),
    targets AS (SELECT unnest(ARRAY[id, kb]) FROM drill.documents WHERE object IN (TABLE objects))
    SELECT unnest::text FROM targets UNION SELECT event::text FROM drill.deletes WHERE target IN (TABLE targets)"""
EXPLAIN = {
    "ledger": """
        SELECT l.*, d.status, d.file_path,
            (SELECT count(*) FROM document_chunks WHERE document_id = l.id) AS chunks_left,
            EXISTS (SELECT FROM drill.stored s WHERE s.object = l.object) AS stored
        FROM drill.documents l LEFT JOIN documents d USING (id) WHERE l.id::text = ANY ($1)""",
    "delete": "SELECT * FROM drill.deletes WHERE event::text = ANY ($1)",
    "event and receipt": "SELECT * FROM knowledge_ingestion_outbox WHERE id::text = ANY ($1) ORDER BY created_at",
    "proof": "SELECT * FROM knowledge_lifecycle.cleanup_proofs WHERE subject::text = ANY ($1) ORDER BY at",
    "journal": "SELECT DISTINCT segment, kind, event FROM drill.journal WHERE event::text = ANY ($1)",
}
