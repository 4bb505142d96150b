"""Reads a proof, and judges whether it shows an erasure."""

import json
from datetime import datetime
from typing import Any

from reconciler.engine.operations import call
from reconciler.postgres.connection import Connection
from reconciler.reasons import Reason

# Each outcome that leaves something behind, with what it counts.
KEPT = {
    "shared": "Objects that were kept because another row named them, and are not recorded as removed since",
    "version_kept": "Objects of which the bucket has kept earlier versions",
    "abandoned": "Objects that could not be reached, and that a person chose to leave behind",
    "never_seen": "Objects that were absent from a store in which no object of their rule has been seen yet",
    "unverified": "Objects whose delete was confirmed by a store that would not say whether they had that name",
    "linked": "Rules that left rows for a link or for a child that stays, which are not recorded as removed since",
    "mentioned": "Rules that left rows because other rows mention them, which are not recorded as removed since",
    "still_owned": "Rules that left rows or vectors for another owner, which are not recorded as removed since",
    "skipped": "Rules that were not carried out, because they had left the model or been narrowed",
}

_NO_RECORD = (
    "No erasure of it is recorded. It may never have existed, or a delete may have finished before proofs began"
    " or longer ago than they are kept."
)


async def read(connection: Connection, kind: str, query: str, *arguments: object) -> dict[str, Any]:
    """`kind` is document, knowledge_base, row or organization, and `query` calls the host's function for it."""
    proof: dict[str, Any] = json.loads(await call(connection, f"SELECT knowledge_lifecycle.{query}::text", *arguments))
    for event in proof["unfinished"]:
        event["reason"] = event["reason"] and Reason.of(event["reason"])
    reasons = reasons_against(kind, proof)
    del proof["faults"]
    proof.pop("rules_finding_rows", None)
    return {
        "erased": not reasons,
        "reasons": reasons,
        "finished_at": None if reasons else proof["last_removal_at"],
    } | proof


def reasons_against(kind: str, proof: dict[str, Any]) -> dict[str, str]:
    """Why it is not wholly erased, by code. An outcome that this release does not know counts as kept."""
    recorded = bool(proof["erased_rows"]) if kind == "organization" else kind in proof["erased_rows"]
    reasons = {}
    if proof["live"] and recorded and kind != "organization":
        reasons["in_use_again"] = "It was deleted, but a row has this id now."
    elif proof["live"]:
        reasons["live"] = (
            f"Rows that are live, because they were not deleted or the delete was undone: {proof['live']:,}."
        )
    if proof["hidden"]:
        reasons["hidden"] = f"Rows that are deleted and hidden, but not removed yet: {proof['hidden']:,}."
    if proof["unfinished"]:
        reasons["unfinished"] = "Its cleanup has not finished."
    if not recorded and not reasons:
        reasons["unknown"] = _NO_RECORD + (" A row that owned nothing leaves no proof." if kind == "row" else "")
    for outcome, count in proof["outcomes"].items():
        if outcome not in ("deleted", "missing", "rows_gone", "keep"):
            reasons[outcome] = f"{KEPT.get(outcome, 'Things that were kept')}: {count:,}."
    if not reasons and (rules := proof.get("rules_finding_rows")):
        reasons["rows_found"] = f"Rules that find rows of it now, which came after its cleanup: {rules:,}."
    if proof["faults"]:
        reasons["database_fault"] = "Its rows cannot be looked for, for a reason that `reconciler doctor` names."
    # A chain is followed from record to record, so a lost one could hide what is left.
    if kind == "row" and recorded and (expired := proof["expired_until"]):  # noqa: SIM102
        if datetime.fromisoformat(proof["first_request_at"]) <= datetime.fromisoformat(expired):
            reasons["expired"] = "It was deleted so long ago that a part of its proof may have expired."
    return reasons
