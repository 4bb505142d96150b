"""The cutover guide's handlers, with stand-ins for the two helpers that they import from the host."""

import asyncio
import hashlib
import sys
from types import SimpleNamespace

import pytest
from fastapi import HTTPException
from sqlalchemy import text
from sqlalchemy.orm import Session

from reconciler.sandbox.host import Organization
from tests.support.docs import run_snippet, snippets
from tests.support.host_rows import add_member, grant, sqlstate
from tests.support.process import until

REQUEST = SimpleNamespace(state=SimpleNamespace(request_id="request-1"))
ADVISORY_LOCKS = "locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"


def lock_key(document):
    digest = hashlib.blake2b(b"knowledge-vector-store-v1\0" + document.bytes, digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)


def take_lock(db, document):
    db.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": lock_key(document)})


def raise_api_error(_request, status, code, _message, details=None):
    raise HTTPException(status, (code, details))


@pytest.fixture
def guide(monkeypatch):
    for name, module in {
        "apps.gateway.utils.api_errors": SimpleNamespace(raise_api_error=raise_api_error),
        "apps.shared.services.ingestion.vector_store_service": SimpleNamespace(acquire_document_write_lock=take_lock),
    }.items():
        monkeypatch.setitem(sys.modules, name, module)
    names = run_snippet("docs/nodease/cutover.md", 0)
    exec(snippets("docs/nodease/cutover.md", "python")[2], names)
    return names


@pytest.mark.parametrize("kind", ["document", "knowledge_base"])
@pytest.mark.parametrize("locking", [True, False], ids=["as documented", "without the lock"])
@pytest.mark.slow
async def test_only_the_hosts_lock_lets_a_running_sync_finish(world, engine, guide, kind, locking):
    if not locking:
        guide["acquire_document_write_lock"] = lambda *_: None
    org, document = world.org, await world.document(file := world.file())
    await world.db.execute("UPDATE documents SET source_type = 'DB'")
    sync = (await world.in_transaction()).connection
    await sync.execute("SELECT pg_advisory_xact_lock($1)", lock_key(document))

    def handle():
        with Session(engine) as db:
            target = document if kind == "document" else world.kb
            return guide[f"request_{kind}_delete"](REQUEST, db, org.id, org.manager, target)

    async def answered_or_waiting():
        return request.done() or await world.count("pg_locks", f"{ADVISORY_LOCKS} AND NOT granted")

    request = asyncio.create_task(asyncio.to_thread(handle))
    try:
        await until(answered_or_waiting)
        await world.drain()
        save_chunk = sync.execute(
            """INSERT INTO document_chunks (id, document_id, knowledge_base_id, content, embedding, chunk_index,
                   token_count, metadata) VALUES (gen_random_uuid(), $1, $2, 'text', '[1,2,3]', 4, 1, '{}')""",
            *(document, world.kb),
        )
        assert await sqlstate(save_chunk) == (None if locking else "23503")
    finally:
        await sync.execute("COMMIT")
    event = await request
    await world.drain()
    assert ((await world.receipt(event))["chunks_deleted"], file.exists()) == (4 if locking else 3, False)
    assert await world.count("audit_logs", "audit_metadata ->> 'request_id' = 'request-1'") == 1


async def test_a_refusal_becomes_the_hosts_error_and_releases_the_lock(world, engine, guide):
    org, document = world.org, await world.document()
    await grant(org, world.kb, "viewer", user_id=(viewer := await add_member(org)))
    stranger = (await Organization.create(world.db)).manager
    kb = SimpleNamespace(id=world.kb, organization_id=org.id)
    with Session(engine) as db:
        assert guide["retention_allows_delete"](db, kb) is True
        db.rollback()
        assert (await world.cli("hold", "place", "--organization", org.id, "--actor", org.manager)).code == 0
        assert guide["retention_allows_delete"](db, kb) is False
        for actor, expected in {
            stranger: (404, ("resource.hidden", None)),
            viewer: (403, ("permission.denied", None)),
            org.manager: (403, ("policy.denied", {"reason": "legal_hold"})),
        }.items():
            with pytest.raises(HTTPException) as raised:
                guide["request_document_delete"](REQUEST, db, org.id, actor, document)
            assert (raised.value.status_code, raised.value.detail) == expected
            assert await world.count("pg_locks", ADVISORY_LOCKS) == 0
    assert await world.events() == 0
