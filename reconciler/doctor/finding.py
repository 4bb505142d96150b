from typing import Literal, NamedTuple

from reconciler.stores.store import Outage
from reconciler.telemetry.logs import describe


class Finding(NamedTuple):
    check: str
    level: Literal["ok", "skipped", "warning", "problem"]
    detail: str
    fix: str | None = None
    counts: dict[str, int] | None = None


def failure(check: str, outage: Outage, fix: str | None = None) -> Finding:
    detail = f"{outage.reason} ({describe(outage)['exception']})."
    return Finding(check, "problem", detail, fix or outage.reason.remedy)
