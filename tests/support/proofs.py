"""Why a proof does not show an erasure."""

from reconciler.engine import proofs


async def proof(db, kind, id):
    return await proofs.read(db, kind, "prove($1, $2)", kind, id)


async def reasons(db, kind, *ids):
    return [set((await proof(db, kind, id))["reasons"]) for id in ids]


async def row_reasons(app, table, *keys):
    return [set((await proofs.read(app.db, "row", "prove_row($1, $2)", table, str(key)))["reasons"]) for key in keys]
