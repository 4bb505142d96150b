"""The demo's second part: a knowledge base of Nodease's is hidden at once, brought back, and purged through a crash."""

import json
import subprocess
from pathlib import Path
from uuid import UUID, uuid4

import anyio
from pydantic import SecretStr

from reconciler.engine import policy
from reconciler.errors import ReconcilerError
from reconciler.hosts.nodease import operations
from reconciler.postgres.connection import Connection, connect
from reconciler.sandbox.host import Organization
from reconciler.sandbox.worker import worker
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings

_NAMES = ("handbook.pdf", "보고서 (최종).pdf", "prices 100%.xlsx")
_CHUNKS = 1000


async def tell(dsn: str, uploads: Path) -> None:
    await migrate(Settings.model_construct(database_url=SecretStr(dsn)), lambda _line: None, with_host_schema=True)
    uploads.mkdir()
    async with connect(dsn) as connection:
        organization = await Organization.create(connection)
        doomed, kept = await organization.add_kb(), await organization.add_kb()
        for kb, name in (*((doomed, name) for name in _NAMES), (kept, "keep me.pdf")):
            path = uploads / f"{uuid4().hex}_{name}"
            path.write_text("sample")
            await organization.add_document(kb, str(path), _CHUNKS)

        async def show(step: str, kb: UUID = doomed, event: UUID | None = None) -> None:
            chunks = await connection.fetchval("SELECT count(*) FROM document_chunks WHERE knowledge_base_id = $1", kb)
            files = sum(any(uploads.glob(f"*_{name}")) for name in (_NAMES if kb == doomed else ["keep me.pdf"]))
            status = await connection.fetchval("SELECT status FROM knowledge_ingestion_outbox WHERE id = $1", event)
            _line(step, await organization.retrievable(kb), chunks, files, status or "-")

        _line("", "retrievable", "chunks", "files", "event")
        await show("A knowledge base")
        event = await organization.delete_kb(doomed)
        await show("delete_knowledge_base() commits", event=event)
        await operations.undo(connection, organization.id, organization.manager, event, None)
        await show("A mistake: undo_delete()", event=event)
        event = await organization.delete_kb(doomed)
        await show("It is deleted again", event=event)
        await policy.set_policy(connection, {"grace_seconds": 0})
        await show("policy set --grace 0s, from 5m", event=event)

        # Slowed down, so that it is certain to be killed before it is done.
        with worker(dsn, uploads, MAX_ROWS_PER_SECOND="1000") as first:
            await _until(connection, event, first, "status = 'leased' AND safe_metadata ? 'chunks_deleted'")
            first.kill()
        await show(f"A worker is killed (signal {-first.returncode})", event=event)
        with worker(dsn, uploads) as second:
            await _until(connection, event, second, "status = 'succeeded'")
        await show("Another worker takes over", event=event)
        await show("The knowledge base next to it", kept)

        receipt = await connection.fetchval("SELECT safe_metadata FROM knowledge_ingestion_outbox WHERE id = $1", event)
        print("\nReceipt:", ", ".join(f"{name}={count}" for name, count in sorted(json.loads(receipt).items())))
        for action, target, before, after in await connection.fetch(
            """SELECT action, target_type, "before" ->> 'lifecycle_state', "after" ->> 'lifecycle_state'
               FROM audit_logs ORDER BY occurred_at"""
        ):
            print(f"Audit:   {action} of a {target}, {before} -> {after}")


def _line(step: str, retrievable: object, chunks: object, files: object, event: str) -> None:
    print(f"{step:<33}{retrievable:>11}{chunks:>8}{files:>7}  {event}", flush=True)


async def _until(connection: Connection, event: UUID, process: "subprocess.Popen[bytes]", condition: str) -> None:
    with anyio.move_on_after(30):
        while process.poll() is None:
            if await connection.fetchval(f"SELECT {condition} FROM knowledge_ingestion_outbox WHERE id = $1", event):
                return
            await anyio.sleep(0.01)
    raise ReconcilerError("the demo's worker stopped or made no progress")
