"""A proof's own look into the stores of vectors, for what may have come after the cleanup."""

from dataclasses import dataclass

from reconciler.engine.records import Target, Templates, amounts, expect, target_of
from reconciler.hosts.protocol import Data
from reconciler.postgres.connection import Connection
from reconciler.reasons import Reason
from reconciler.settings import Settings
from reconciler.stores.calls import Outage, always
from reconciler.stores.store import RecordStore
from reconciler.stores.stores import open_stores
from reconciler.telemetry.metrics import Metrics


@dataclass
class _ReadTrust:
    """On the proof's own connection, which may lead to a standby."""

    db: Connection

    async def has(self, name: str) -> bool:
        return bool(await self.db.fetchval("SELECT knowledge_lifecycle.store_is_trusted($1)", name))

    async def add(self, name: str) -> None:
        """A proof changes nothing."""


async def qualify(db: Connection, proof: Data) -> Data:
    """Stores are asked only if nothing else speaks against the erasure."""
    planned = proof.pop("vectors")
    if not planned["stores"]:
        return proof
    targets: dict[str, list[Target]] = {}
    for look in planned["looks"] if proof["erased"] else ():
        targets.setdefault(look["store"], []).append(target_of(look["keys"], look["rendered"]))
    if reasons := await _reasons_against(db, targets, planned["templates"]) if targets else {}:
        proof = proof | {"erased": False, "reasons": reasons, "finished_at": None}
    return proof | {"vector_stores": [{"name": name, "looked": name in targets} for name in planned["stores"]]}


async def _reasons_against(db: Connection, targets: dict[str, list[Target]], templates: Templates) -> dict[str, str]:
    async with open_stores(Settings.load(), Metrics(), _ReadTrust(db)) as stores:
        expect(stores.records, templates)
        answers = {name: await _look(stores.records.get(name), each) for name, each in targets.items()}
    reasons = {}
    if found := [name for name, answer in answers.items() if answer is True]:
        reasons["vectors_found"] = f"Stores that have records of it now: {', '.join(found)}."
    if silent := [f"{name} ({answer})" for name, answer in answers.items() if isinstance(answer, Reason)]:
        reasons["store_not_asked"] = f"Stores that cannot be asked for its records: {', '.join(silent)}."
    return reasons


async def _look(store: RecordStore | None, targets: list[Target]) -> bool | Reason:
    """Whether there are any records."""
    if not store:
        return Reason.STORE_NOT_CONFIGURED
    try:
        found = (await amounts(store, targets, always)).values()
    except Outage as outage:
        return outage.reason
    if any(isinstance(amount, int) and amount for amount in found):
        return True
    # No collection can have a name that is refused.
    refusals = (each for each in found if isinstance(each, Reason) and each is not Reason.COLLECTION_NAME_REFUSED)
    return next(refusals, None) or (False if await store.trust.holds() else Reason.STORE_NOT_TRUSTED)
