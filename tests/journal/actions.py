"""What the journal's tests do to a world, and read from it."""

from reconciler.hosts.nodease import operations as nodease
from tests.support import backups


async def restore(world, backup):
    await backups.restore(world.dsn, backup)
    await backups.reconnect(world)


async def hold(world, kb, name=None, stop=False, place=True):
    assert await nodease.change_hold(world.db, place, world.org.id, world.org.manager, kb, None, name, stop)


async def holds(world):
    return {tuple(row) for row in await world.db.fetch("SELECT * FROM knowledge_lifecycle.legal_holds")}


async def documents(world):
    return dict(await world.db.fetch("SELECT id, status FROM documents"))


async def undo(world, event):
    await nodease.undo(world.db, world.org.id, world.org.manager, event, None)
