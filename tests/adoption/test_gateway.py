import subprocess
import sys
import uuid

import pytest
from sqlalchemy import text
from sqlalchemy.orm import Mapped, Session, mapped_column, registry

from reconciler.gateway import (
    AsyncLifecycle,
    Lifecycle,
    LifecycleError,
    PermissionDenied,
    PolicyDenied,
    ResourceBusy,
    ResourceHidden,
)
from tests.support.docs import run_snippet
from tests.support.host_rows import add_member, make_source_managed

SETTINGS = "SELECT current_setting('lock_timeout'), current_setting('search_path')"


@pytest.fixture
async def refusals(world):
    """Arguments of delete_knowledge_base, and the (class, HTTP status, detail) that they meet."""
    org = world.org
    managed, locked = await org.add_kb(), await org.add_kb()
    await make_source_managed(org, managed)
    await (await world.in_transaction()).connection.execute(
        "SELECT FROM knowledge_bases WHERE id = $1 FOR UPDATE", locked
    )
    return {
        (org.id, org.manager, uuid.uuid4()): (ResourceHidden, 404, None),
        (org.id, await add_member(org), world.kb): (PermissionDenied, 403, None),
        (org.id, org.manager, managed): (PolicyDenied, 403, "source_managed"),
        (org.id, org.manager, locked): (ResourceBusy, 503, None),
    }


async def test_a_session_keeps_its_transaction_and_settings_through_calls_and_refusals(world, engine, refusals):
    who, document = (world.org.id, world.org.manager.hex.upper()), await world.document()
    dead = await world.add_event(status="'dead_lettered'")
    with Session(engine) as session:
        session.execute(text("SET LOCAL lock_timeout = '7s'"))
        settings, lifecycle = session.execute(text(SETTINGS)).one(), Lifecycle(session)
        assert (
            lifecycle.archive_knowledge_base(*who, world.kb) is lifecycle.restore_knowledge_base(*who, world.kb) is None
        )
        assert lifecycle.under_legal_hold(who[0]) is lifecycle.under_legal_hold(who[0], world.kb) is False
        lifecycle.redrive(*who, dead, abandon_unreachable=True)
        event = lifecycle.delete_document(*who, document, "100% 'text' :x")
        for arguments, expected in refusals.items():
            with pytest.raises(LifecycleError) as raised:
                lifecycle.delete_knowledge_base(*arguments)
            assert (raised.type, raised.value.http_status, raised.value.detail) == expected
        assert session.execute(text(SETTINGS)).one() == settings
        assert await world.count("audit_logs") == 0
        session.commit()
    assert (type(event), await world.state(event), await world.count("audit_logs")) == (uuid.UUID, ("pending", None), 4)


async def test_the_sessions_objects_are_flushed_before_and_fresh_after(world, engine):
    @registry().mapped
    class Document:
        __tablename__ = "documents"
        id: Mapped[uuid.UUID] = mapped_column(primary_key=True)
        status: Mapped[str]

    id = uuid.UUID(str(await world.document()))
    with Session(engine, autoflush=False) as session:
        document = session.get(Document, id)
        document.status = "failed"
        Lifecycle(session).delete_document(world.org.id, world.org.manager, id)
        assert document.status == "delete_pending"
        session.commit()
    assert await world.count("audit_logs", """"before" = '{"status": "failed"}'""") == 1


async def test_asyncpg_joins_the_transaction_and_refuses_to_work_without_one(world, refusals):
    connection = await world.connect()
    lifecycle, who = AsyncLifecycle(connection), (world.org.id, world.org.manager)
    with pytest.raises(RuntimeError):
        await lifecycle.delete_knowledge_base(*who, world.kb)
    async with connection.transaction():
        assert await lifecycle.archive_knowledge_base(*who, world.kb) is None
        for arguments, expected in refusals.items():
            with pytest.raises(LifecycleError) as raised:
                await lifecycle.delete_knowledge_base(*arguments)
            assert (raised.type, raised.value.http_status, raised.value.detail) == expected
        assert await world.count("audit_logs") == 0
    event = await run_snippet("docs/nodease/functions.md", 1)["delete_knowledge_base"](connection, *who, world.kb)
    assert await world.state(event) == ("pending", None)


async def test_the_sqlalchemy_example(world, engine):
    with Session(engine) as session:
        run_snippet("docs/nodease/functions.md", 0)["archive"](
            session, world.org.id, world.org.manager, world.kb, "request-1"
        )
    assert await world.count("knowledge_bases", "lifecycle_state = 'archived'") == 1


def test_importing_the_client_loads_nothing_but_the_standard_library():
    code = "import sys; before = set(sys.modules); import reconciler.gateway; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    others = {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names}
    assert others == {"reconciler", "reconciler.gateway", "reconciler.gateway.clients", "reconciler.gateway.errors"}
