"""Gaps in capture, and what they mean for proofs and for `verify`."""

from datetime import datetime
from typing import Any, NamedTuple

from reconciler.postgres.connection import Connection
from reconciler.text import moment

PARTITION_DROPPED = "partition_dropped"
REMEDY = "`reconciler sweep` finds what they owned, and closes the gap."

_CAUSES = {
    PARTITION_DROPPED: "a partition was dropped or detached",
    "trigger_disabled": "a trigger was disabled or missing",
    "truncate_missed": "a TRUNCATE may have removed rows that no trigger could read",
    "table_replaced": "the table was dropped or replaced",
}


class Gap(NamedTuple):
    # The table's identity, and its name.
    source: str
    table: str
    kind: str
    # When it was noticed, which is never before it happened.
    first_at: datetime
    last_at: datetime
    accepted_at: datetime | None
    accepted_by: str | None

    def __str__(self) -> str:
        first, last = moment(self.first_at), moment(self.last_at)
        noticed = f"on {last}" if first == last else f"from {first} to {last}"
        text = f"Rows of {self.table} may have gone without cleanup, because {_CAUSES[self.kind]} (noticed {noticed})."
        if self.accepted_at:
            text += f" The login {self.accepted_by} accepted this on {moment(self.accepted_at)}."
        return text

    def data(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "source"} | {"detail": str(self)}


async def note(connection: Connection, *, by_name: bool = False) -> None:
    await connection.execute("SELECT knowledge_lifecycle.note_gaps($1)", by_name)


async def read(connection: Connection) -> list[Gap]:
    return [Gap(**row) for row in await connection.fetch("SELECT * FROM knowledge_lifecycle.list_gaps()")]


async def still_open(connection: Connection) -> list[Gap]:
    return [gap for gap in await read(connection) if not gap.accepted_at]


async def qualify(connection: Connection, kind: str, proof: dict[str, Any]) -> dict[str, Any]:
    """Any tenant may have had rows in a gap. A row that went in one has no proof anyway, but its owner would."""
    gaps = await read(connection)
    chain = proof.pop("chain_tables", ())
    unsettled = [gap for gap in gaps if (kind == "organization" or gap.table in chain) and not gap.accepted_at]
    if unsettled:
        reasons = proof["reasons"] | {"capture_gap": " ".join([*map(str, unsettled), REMEDY])}
        proof = proof | {"erased": False, "reasons": reasons, "finished_at": None}
    return proof | {"accepted_gaps": [gap.data() for gap in gaps if gap.accepted_at]}
