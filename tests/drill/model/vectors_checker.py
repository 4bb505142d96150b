"""Compares what Chroma holds at the end, and the receipts and proofs that speak of it, with the ledger."""

import os
from unittest.mock import patch

from reconciler.hosts.model.commands import prove
from tests.drill.model import papers
from tests.drill.model.proofs import SAMPLE
from tests.support.process import environment

SOURCES = ", ".join(f"'public.{name}'" for name in papers.NAMES)
_THINGS = """(
    SELECT collection || '/' || id AS thing, bool_and(released) AS doomed, bool_or(may_stay) AS may_stay,
        bool_or(s.id IS NOT NULL) AS present
    FROM drill.vectors v LEFT JOIN drill.stored_vectors s USING (collection, id) GROUP BY 1) things"""

AT_THE_END = {
    "orphaned vectors": f"SELECT thing FROM {_THINGS} WHERE doomed AND present AND NOT may_stay",
    "live vectors lost": f"SELECT thing FROM {_THINGS} WHERE NOT doomed AND NOT present",
    # What went just before a crash, or by a call whose reply was lost, is never counted. So there is only a bound.
    "false receipts of vectors": f"""
        WITH claimed AS (
            SELECT organization_id AS tenant, sum((safe_metadata ->> 'vectors_deleted')::int) AS records,
                sum((safe_metadata ->> 'collections_dropped')::int) AS collections
            FROM knowledge_lifecycle.cleanup_events WHERE source IN ({SOURCES}) GROUP BY 1
        ), released AS (
            SELECT tenant, count(*) FILTER (WHERE v.id <> '') AS records,
                count(*) FILTER (WHERE v.id = '') AS collections
            FROM drill.vectors v WHERE released GROUP BY 1)
        SELECT jsonb_build_object('claimed', c, 'released', r) FROM claimed c LEFT JOIN released r USING (tenant)
        WHERE c.records > coalesce(r.records, 0) OR c.collections > coalesce(r.collections, 0)""",
}
COUNTS = {
    "rows that released vectors": "SELECT count(DISTINCT owner) FROM drill.vectors WHERE released",
    "vectors released": f"SELECT count(*) FROM {_THINGS} WHERE doomed",
    "vectors that came too late": f"SELECT count(*) FROM {_THINGS} WHERE doomed AND present AND may_stay",
    "vectors in receipts": """SELECT coalesce(sum((safe_metadata ->> 'vectors_deleted')::int), 0)
        FROM knowledge_lifecycle.cleanup_events""",
    "collections in receipts": """SELECT coalesce(sum((safe_metadata ->> 'collections_dropped')::int), 0)
        FROM knowledge_lifecycle.cleanup_events""",
}
# The newest of those that only one row owned.
DOOMED = """
    SELECT collection, id FROM drill.vectors l
    WHERE released AND NOT may_stay AND l.at >= $1 AND ($2::text IS NULL OR l.tenant = $2)
        AND (SELECT count(*) = 1 FROM drill.vectors WHERE (collection, id) = (l.collection, l.id))
    ORDER BY at DESC LIMIT 100"""

# Deleted rows come first, since a live row's proof is refused at a glance.
_OWNERS = f"""
    SELECT owner, kind FROM drill.vectors v LEFT JOIN drill.stored_vectors s USING (collection, id)
    GROUP BY 1, 2 HAVING bool_or(s.id IS NOT NULL) = $1
    ORDER BY bool_and(released) DESC, md5(owner) LIMIT {3 * SAMPLE}"""
# A collection that a late ingestion has made again is in the ledger twice.
_TENANTS = """SELECT DISTINCT tenant FROM drill.vectors JOIN drill.stored_vectors USING (collection, id)
    GROUP BY tenant, collection, id HAVING NOT bool_or(may_stay)"""


async def load(db, vectors):
    await db.copy_records_to_table("stored_vectors", schema_name="drill", records=vectors.everything())


async def check_proofs(db, vectors, findings, counts):
    """Those of rows that have nothing left show that a proof could have been given."""

    async def erased(kind, subjects):
        return [id for id, table in subjects if (await prove(db, kind, id, table))["erased"]]

    with patch.dict(os.environ, environment(vectors.settings)):
        tenants = [(tenant, None) for (tenant,) in await db.fetch(_TENANTS)]
        false = await erased("row", await db.fetch(_OWNERS, True)) + await erased("organization", tenants)
        findings.add("false proofs of vectors", false)
        counts["true proofs of vectors"] = len(await erased("row", (await db.fetch(_OWNERS, False))[:SAMPLE]))
