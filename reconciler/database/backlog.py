"""Turns the result of snapshot() into figures whose labels come from closed sets."""

from typing import Any

from reconciler.reasons import EventType, Reason, Status
from reconciler.telemetry.metrics import Backlog


def read_backlog(snapshot: Any) -> Backlog:
    backlog = Backlog(organizations=snapshot.get("organizations"), net=snapshot["net"])
    for group in snapshot["groups"]:
        status = Status(group["status"])
        backlog.events[status, EventType(group["event_type"])] += group["events"]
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
