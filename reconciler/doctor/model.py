"""What only an installation with a model has: its scans, its evidence, its truncates, its locators and `min_age`."""

import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from reconciler.doctor.finding import Finding
from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.mistakes import printable, quoted
from reconciler.hosts.model.operations import ModelStatus
from reconciler.postgres.connection import Connection
from reconciler.reasons import Reason
from reconciler.schema.ddl import rolled_back
from reconciler.stores.locators import Declared, S3Key, Written
from reconciler.stores.store import Outage, always
from reconciler.stores.stores import Stores

if TYPE_CHECKING:
    from reconciler.stores.s3.store import S3Store


def examine(status: ModelStatus) -> Iterator[Finding]:
    if status.scan_failure:
        detail = (
            f"The last scan for mentions failed with SQLSTATE {status.scan_failure}, so the rows it decides on stay."
        )
        fix = (
            "Look the code up in PostgreSQL's list of errors: 55P03 is a lock on a table under `unless_mentioned`. "
            "The daemon tries again by itself."
        )
        yield Finding("mentions", "problem", detail, fix)
    yield from _evidence(status)
    if status.truncated_tables:
        detail = f"Cleanup after a TRUNCATE waits for approval: {', '.join(status.truncated_tables)}."
        yield Finding("truncates", "warning", detail, Reason.AWAITING_APPROVAL.remedy)


def _evidence(status: ModelStatus) -> Iterator[Finding]:
    if status.review_failure:
        detail = f"The last look for references failed with SQLSTATE {status.review_failure}."
        fix = "55P03 is a lock on one of the application's tables. The daemon tries again, and rules wait if they must."
        yield Finding("evidence", "problem", detail, fix)
    if status.unread_tables:
        detail = f"The look for references cannot read {printable(', '.join(status.unread_tables))}."
        yield Finding("evidence", "warning", detail, "Let the login that ran `migrate` read all of their rows.")
    pieces: dict[tuple[bool, str], list[Caution]] = {}
    for each in status.evidence:
        pieces.setdefault((each["inherited"], each["entry"]), []).append(Caution.of(each))
    for (inherited, _), cautions in pieces.items():
        first, rules = cautions[0], ", ".join(dict.fromkeys(each.rule for each in cautions))
        effect = "This was so before the upgrade, and does not stop" if inherited else f"{Reason.NEEDS_REVIEW} stops"
        steps = (
            [first.answer, *first.lines, f"Or accept it with ignore = [{quoted(first.ignore)}]."]
            if first.ignore
            else []
        )
        fix = "\n".join([*(steps or ["Correct the rule."]), "Then run `reconciler migrate --model FILE`."])
        detail = " ".join(filter(None, (first.detail, first.at_stake, f"{effect} {rules}.")))
        yield Finding("evidence", "warning" if inherited else "problem", detail, fix)


async def draw(connection: Connection, size: int) -> list[Written] | None:
    """An equal share for each `files` rule, from a random place in its index. None if the rows cannot be read."""
    if not await connection.fetchval("SELECT has_table_privilege('knowledge_lifecycle.model_rules', 'SELECT')"):
        return None
    sample: list[Written] = []
    async with rolled_back(connection):
        await connection.execute("SET LOCAL search_path = pg_catalog, knowledge_lifecycle")
        if await connection.fetchval("SELECT list_faults() <> '{}'"):
            return None
        rules = await connection.fetch("SELECT source, locator, store, keep FROM model_rules WHERE locator IS NOT NULL")
        for source, locator, store, keep in rules:
            key = f"locator_key({locator})"
            live = f"SELECT {locator} FROM {source} t WHERE {locator} <> '' AND {locator} <> ALL ($3)"
            after, before = (f"{live} AND {key} {side} $1 ORDER BY {key} LIMIT $2" for side in (">=", "<"))
            share = max(size // len(rules), 1)
            rows = await connection.fetch(f"({after}) UNION ALL ({before}) LIMIT $2", uuid.uuid4(), share, keep)
            sample += [Declared(text, store) for (text,) in rows]
    return sample


async def min_age(status: ModelStatus, stores: Stores) -> list[Finding]:
    """Call it after the sample has been looked for, which may have shown that the role can look keys up."""
    if not status.min_age_seconds or S3Key not in stores:
        return []
    # Imported here, because the SDK is slow to load and large.
    from reconciler.stores.s3.client import S3Error
    from reconciler.stores.s3.presence import Presence, look_up_current

    bucket = cast("S3Store", stores[S3Key].store).bucket
    try:
        if (
            bucket.has_shown_an_object
            or await look_up_current(bucket, bucket.impossible_key(), always) is not Presence.HIDDEN
        ):
            return []
    except (Outage, S3Error):
        # A bucket that cannot be asked has a finding of its own.
        return []
    detail = (
        "`min_age` needs to look each key up, and the store refused a look-up. "
        f"If it also refuses for objects that exist, their events wait with {Reason.S3_DENIED}."
    )
    fix = 'Allow s3:GetObject on the prefix. If the application never reuses a name, set min_age = "0s" instead.'
    return [Finding("min_age", "warning", detail, fix)]
