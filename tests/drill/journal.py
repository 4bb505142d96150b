"""Gives the checker what the journal holds, read as docs/nodease/operations.md says, and what `replay` says of it."""

import json

from tests.support.process import run_command

BEHIND = "replays that find the database behind or the journal damaged"


async def load(db, site):
    await db.copy_records_to_table("journal", schema_name="drill", records=_entries(site.journal))


async def compare(site, findings):
    findings.add(BEHIND, [])
    replay = await run_command("replay", "--json", database_url=site.dsn, journal=site.journal)
    if replay.code or replay.json["behind"] or replay.json["empty"]:
        findings.add_failure(BEHIND, replay.out + replay.err)


def _entries(folder):
    for segment in folder.glob("[0-9]*/*.jsonl"):
        for entry in map(json.loads, segment.read_bytes().splitlines()[1:]):
            if "event" in entry:
                for document in entry.get("documents") or [None]:
                    yield segment.stem, entry["kind"], entry["event"], document
