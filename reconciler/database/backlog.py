"""Turns the result of snapshot() into figures whose labels come from closed sets."""

from typing import Any

from reconciler.reasons import EventType, Reason, Status
from reconciler.telemetry.metrics import Backlog


def read_backlog(snapshot: Any) -> Backlog:
    backlog = Backlog(organizations=snapshot.get("organizations"))
    for group in snapshot["groups"]:
        status = Status(group["status"])
        backlog.events[status, EventType(group["event_type"])] += group["events"]
        if status is Status.DEAD_LETTERED:
            backlog.dead[Reason.of(group["reason"])] += group["events"]
        elif group["reason"] is not None:
            backlog.waiting[Reason.of(group["reason"])] += group["events"]
        backlog.oldest_due_seconds = max(backlog.oldest_due_seconds, group["due_seconds"] or 0)
        if group["last_success"] is not None:
            backlog.last_success = max(backlog.last_success or 0, group["last_success"])
    return backlog
