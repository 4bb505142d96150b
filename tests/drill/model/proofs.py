"""Requires that no subject of which something is left has a proof that shows an erasure.

There are too many files to ask about one by one. So one query sets aside those whose proof must exit with 1, because
the row is live or a record says that something was kept. The product is asked about all the others, and about a
sample of those that were set aside.
"""

from reconciler.engine.proofs import KEPT
from reconciler.hosts.model.commands import prove

SAMPLE = 200
# The proof of a row with a chain reads every table, so their sample is as large as so many rows allow.
ROWS_READ, FEWEST_CHAINS = 20_000_000, 20
# A product that is this wrong need not be asked any further.
ENOUGH = 100

_FILES = """
    SELECT l.id, l.live OR EXISTS (
        SELECT FROM knowledge_lifecycle.records_of(knowledge_lifecycle.row_subject('public.file', l.id, NULL)) r
        WHERE r.outcome = ANY ($1)) AS refuted
    FROM (
        SELECT id, bool_or(live) FROM (
            SELECT id, true FROM file UNION ALL SELECT file_id, false FROM chunk
            UNION ALL SELECT n.file, false FROM drill.names n JOIN drill.stored USING (object)) remains (id, live)
        GROUP BY id) l (id, live)
    ORDER BY md5(l.id)"""
_MESSAGES = "SELECT id FROM message UNION SELECT message FROM preview"
# Those that were released come first, since a live row's proof is refused at a glance.
_MEDIA = """
    SELECT owner FROM drill.owned o JOIN drill.stored s ON s.object = o.thing WHERE kind = $1
    GROUP BY 1 ORDER BY bool_and(released) DESC, md5(owner) LIMIT $2"""
_TENANTS = """
    SELECT tenant FROM preview UNION SELECT tenant FROM message UNION SELECT tenant FROM file
    UNION SELECT tenant FROM drill.names JOIN drill.stored USING (object)
    UNION SELECT f.tenant FROM drill.files f JOIN chunk c ON c.file_id = f.id WHERE c.content <> 'late'"""


async def check(db, findings, counts):
    files = await db.fetch(_FILES, list(KEPT))
    set_aside = [id for id, refuted in files if refuted]
    questions = [("row", id, "file") for id in [id for id, refuted in files if not refuted] + set_aside[:SAMPLE]]
    questions += [("row", id, "message") for (id,) in await db.fetch(_MESSAGES)]
    chains = max(ROWS_READ // await db.fetchval("SELECT count(*) + 1 FROM chunk"), FEWEST_CHAINS)
    for table, size in {"album": SAMPLE, "gallery": SAMPLE, "post": min(chains, SAMPLE)}.items():
        questions += [("row", id, table) for (id,) in await db.fetch(_MEDIA, table, size)]
    questions += [("organization", tenant, None) for (tenant,) in await db.fetch(_TENANTS)]
    false, asked = [], 0
    for kind, subject, table in questions:
        asked += 1
        if (await prove(db, kind, subject, table))["erased"]:
            false.append(subject)
        if len(false) == ENOUGH:
            break
    counts["proofs asked for"] = asked
    counts["proofs compared"] = asked + len(set_aside[SAMPLE:])
    findings.add("false proofs", false)
