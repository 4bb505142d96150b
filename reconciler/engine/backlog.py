"""Turns the result of snapshot() into figures whose labels come from closed sets."""

from datetime import UTC, datetime
from typing import Any

from reconciler.durations import format_duration
from reconciler.reasons import EventType, Reason, Status
from reconciler.telemetry.metrics import Backlog

# Another program may write any time into an event.
_YEAR_9000 = 221_845_392_000


def read_backlog(snapshot: Any) -> Backlog:
    backlog = Backlog(organizations=snapshot.get("organizations"), net=snapshot["net"])
    for group in snapshot["groups"]:
        status = Status(group["status"])
        backlog.events[status, EventType(group["event_type"])] += group["events"]
        backlog.pending_rows += group.get("pending_rows") or 0
        if status is Status.DEAD_LETTERED:
            backlog.dead[Reason.of(group["reason"])] += group["events"]
        elif group["reason"] is not None:
            backlog.waiting[reason := Reason.of(group["reason"])] += group["events"]
            if group["first_due"] is not None:
                first, last = backlog.until.get(reason, (group["first_due"], group["last_due"]))
                backlog.until[reason] = min(first, group["first_due"]), max(last, group["last_due"])
        backlog.oldest_due_seconds = max(backlog.oldest_due_seconds, group["due_seconds"] or 0)
        if group["last_success"] is not None:
            backlog.last_success = max(backlog.last_success or 0, group["last_success"])
    return backlog


def due_times(backlog: Backlog, reason: Reason) -> list[str]:
    """When the first and the last of the events that wait for it come due, if time alone makes them."""
    times = (min(max(when, 0), _YEAR_9000) for when in backlog.until.get(reason, ()))
    return [datetime.fromtimestamp(when, UTC).isoformat() for when in times]


def describe_waits(backlog: Backlog) -> dict[str, object]:
    """As fields of a log line: what waits, until when, and how to change that."""
    grace, derived = backlog.net["grace_seconds"], backlog.net["derived_seconds"]
    facts: dict[str, object] = {"grace": format_duration(grace)}
    if derived != grace:
        facts["grace_for_derived_data"] = format_duration(derived)
    facts["waiting"] = {reason.value: count for reason, count in backlog.waiting.items()}
    facts |= dict(zip(("first_due", "until"), due_times(backlog, Reason.GRACE_PERIOD), strict=False))
    remedies = [reason.remedy for reason in backlog.waiting if reason is not Reason.GRACE_PERIOD]
    if Reason.GRACE_PERIOD in backlog.waiting or (grace and not remedies):
        remedies.append(
            "Each delete waits for its grace period. `reconciler policy set --grace` changes that, "
            "unless its table's `grace` in a model is longer."
        )
    if remedies:
        facts["remedy"] = " ".join(remedies)
    return facts
