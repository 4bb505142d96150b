"""Asks for the proof of each subject of which something is left, and requires that none shows an erasure."""

from reconciler.hosts.model.commands import prove

# Objects pass from row to row all the time, and always alike, so a few hundred of those rows will do.
_FILES_WITH_SOMETHING_LEFT = """
    SELECT id FROM drill.files WHERE fate <> 'live' INTERSECT (
        SELECT id FROM file UNION SELECT file_id FROM chunk
        UNION SELECT n.file FROM drill.names n JOIN drill.stored s USING (object) WHERE n.released_by <> 'passing'
        UNION (SELECT file FROM drill.names WHERE released_by = 'passing' ORDER BY md5(file) LIMIT 200))"""


async def check(db, findings, counts):
    false = []
    subjects = {
        ("row", "file"): _FILES_WITH_SOMETHING_LEFT,
        ("row", "message"): "SELECT DISTINCT message FROM preview WHERE kept",
        ("organization", None): "SELECT DISTINCT tenant FROM preview",
    }
    for (kind, table), query in subjects.items():
        for (subject,) in await db.fetch(query):
            counts["proofs compared"] = counts.get("proofs compared", 0) + 1
            if (await prove(db, kind, subject, table))["erased"]:
                false.append(subject)
    findings.add("false proofs", false)
