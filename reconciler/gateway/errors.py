"""The lifecycle functions' refusals, as exceptions that carry their HTTP status."""

from typing import ClassVar


class LifecycleError(Exception):
    http_status: ClassVar[int]
    code: ClassVar[str]

    def __init__(self, sqlstate: str, detail: str | None = None) -> None:
        super().__init__(sqlstate, detail)
        self.sqlstate = sqlstate
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}" if self.detail else self.code


class ResourceHidden(LifecycleError):
    """Missing, another organization's, already deleted, in the wrong state, or not granted at all."""

    http_status = 404
    code = "resource.hidden"


class PermissionDenied(LifecycleError):
    http_status = 403
    code = "permission.denied"


class PolicyDenied(LifecycleError):
    """`detail` is "source_managed" or "legal_hold"."""

    http_status = 403
    code = "policy.denied"


class ResourceDeleted(LifecycleError):
    """The delete cannot be undone. `detail` says why, for example "cleanup_started"."""

    http_status = 409
    code = "resource.deleted"


class ResourceBusy(LifecycleError):
    """Another transaction was in the way. Repeat the request in a new one."""

    http_status = 503
    code = "resource.busy"


_ERRORS: dict[str, type[LifecycleError]] = {
    "KL404": ResourceHidden,
    "KL403": PermissionDenied,
    "KL409": ResourceDeleted,
    "KL423": PolicyDenied,
    "55P03": ResourceBusy,
    "40P01": ResourceBusy,
    "40001": ResourceBusy,
}


def refusal(error: Exception) -> LifecycleError | None:
    """Reads an error of asyncpg, or of psycopg2 or psycopg as SQLAlchemy wraps it."""
    fields = getattr(getattr(error, "orig", None), "diag", error)
    sqlstate = getattr(fields, "sqlstate", None)
    if sqlstate not in _ERRORS:
        return None
    detail = getattr(fields, "message_detail", None) or getattr(fields, "detail", None)
    return _ERRORS[sqlstate](sqlstate, detail if sqlstate.startswith("KL") else None)
