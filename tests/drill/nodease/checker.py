"""Compares rows, objects, audit rows and receipts with the ledger. Uses none of the product's SQL."""

from reconciler.sandbox.host import RETRIEVABLE

ALWAYS = {
    "deleted chunks seen by retrieval": f"""
        SELECT count(*) FROM ({RETRIEVABLE}) c
        WHERE c.document_id IN (SELECT id FROM drill.documents WHERE deleted)""",
}
OBJECTS = "SELECT object, bool_and(deleted) FROM drill.documents GROUP BY 1"
_IN_SCOPE = "($1::uuid IS NULL OR l.kb IN (SELECT id FROM knowledge_bases WHERE organization_id = $1))"
# An undone document stays in the count, so that its rows do not seem to have gone.
DOOMED_ROWS = f"""
    SELECT l.id, count(c.id) + 1 FROM drill.documents l JOIN documents USING (id)
    LEFT JOIN document_chunks c ON c.document_id = l.id WHERE l.deleted_as IS NOT NULL AND {_IN_SCOPE} GROUP BY 1"""
DOOMED_OBJECTS = (
    f"SELECT object FROM drill.documents l GROUP BY 1 HAVING count(*) = 1 AND bool_and(deleted AND {_IN_SCOPE})"
)
COUNTS = {
    "brakes tripped": "SELECT count(*) FROM knowledge_lifecycle.cleanup_history WHERE action = 'brake.trip'",
    "deletes undone": "SELECT count(*) FROM drill.deletes WHERE undone",
}

AT_THE_END = {
    # An ingestion leaves two chunks retrievable. "Live objects lost" covers these documents' objects.
    "undone documents that are not whole": f"""
        SELECT count(*) FROM drill.documents l
        LEFT JOIN (SELECT document_id, count(*) FROM ({RETRIEVABLE}) c GROUP BY 1) r (id, chunks) USING (id)
        WHERE l.deleted_as IS NOT NULL AND NOT l.deleted AND r.chunks IS DISTINCT FROM
            CASE WHEN l.id IN (SELECT legacy_document_id FROM document_versions) THEN 2 ELSE l.chunks END""",
    "undos without their cancelled event and audit row": """
        SELECT count(*) FROM drill.deletes d JOIN knowledge_ingestion_outbox e ON e.id = d.event
        WHERE d.undone <> (e.status = 'cancelled') OR d.undone <> (
            d.event::text IN (SELECT audit_metadata ->> 'event_id' FROM audit_logs WHERE action ~ 'undo'))""",
    "deleted rows left": """
        SELECT (SELECT count(*) FROM drill.documents l JOIN documents USING (id) WHERE l.deleted)
            + (SELECT count(*) FROM drill.deletes d JOIN knowledge_bases kb ON kb.id = d.target WHERE NOT d.undone)
            + (SELECT count(*) FROM document_versions WHERE legacy_document_id IS NULL)
            + (SELECT count(*) FROM document_chunks c JOIN document_versions v ON v.id = c.document_version_id
               WHERE v.status = 'superseded')""",
    "live documents lost": f"""
        SELECT count(*) FROM (
            SELECT id FROM drill.documents WHERE NOT deleted EXCEPT SELECT document_id FROM ({RETRIEVABLE}) c) lost""",
    "deletes without exactly one event and audit row": """
        SELECT count(*) FROM drill.deletes d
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
        SELECT count(*) FROM actual a LEFT JOIN claimed c USING (kb) LEFT JOIN remaining r USING (kb)
        WHERE coalesce(c.documents, 0) <> a.documents OR coalesce(c.objects, 0) <> a.documents
            OR coalesce(c.chunks, 0) <> a.chunks - coalesce(r.chunks, 0) OR c.shared > a.shared""",
}
