import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import anyio
import typer
from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from reconciler.cli import sweep_vectors
from reconciler.cli.common import AsJson, print_json, printable
from reconciler.durations import format_duration, parse_duration
from reconciler.errors import UsageError
from reconciler.settings import Settings
from reconciler.sweep import gaps
from reconciler.sweep.census import open_census
from reconciler.sweep.gaps import StaysOpen
from reconciler.sweep.inventory import Advance, Spared
from reconciler.sweep.removal import Queued, borrowed_advice, queue_list

_FINDINGS = {
    "orphan_objects": "Objects that no row names",
    "ownerless_rows": "Rows without an owner",
    "missing_objects": "Rows whose object is missing",
    "unplaced_locators": "Rows whose locator cannot be placed",
}
_LEFT_OUT = {
    "too_young": "Unnamed objects that are too young to list",
    "unreachable": "Unnamed objects that no locator can spell, which you must remove by hand",
    "unreadable_folders": "Folders that could not be read",
}
_SPARED = {
    Spared.MISSING: "with the file name of a missing object",
    Spared.INCOMPLETE: "with the file name of a row whose locator has a NULL or empty part",
    Spared.ENDING: "with a path that ends like a locator which leads to no object",
}
_GAP_STATES = {"closed": "Closed a gap in capture", "accepted": "Accepted a gap in capture", "open": "A gap stays open"}
_STAYS_OPEN = {
    StaysOpen.NOT_COVERED: "The sweep does not cover all rules of that table: each `rows` or `vectors` rule needs "
    "`sweep = true`, and each `files` rule its store. To close the gap all the same, pass --accept-gap.",
    StaysOpen.TOO_RECENT: "What it left may be too young for this sweep. Sweep again later, or lower --older-than.",
    StaysOpen.FINDINGS: "It closes once a sweep finds nothing and spares nothing, or with --accept-gap.",
    StaysOpen.STILL_QUEUED: "What an earlier sweep queued is not gone yet. Sweep again when it is.",
}


def sweep(
    older_than: Annotated[str, typer.Option(metavar="DURATION", help="Leave out objects that are younger.")] = "7d",
    as_list: Annotated[
        bool, typer.Option("--list", help="Print the orphans, one JSON object a line. The summary goes to stderr.")
    ] = False,
    delete: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With a model: have the daemon remove the orphans in a list from --list."),
    ] = None,
    none_borrowed: Annotated[
        bool, typer.Option("--none-borrowed", help="With --delete: the list has no object that rows only borrowed.")
    ] = False,
    accept_gap: Annotated[
        bool, typer.Option("--accept-gap", help="With a model: also close the gaps in capture that the sweep cannot.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Find objects that no row names, and rows and vectors without an owner. Exits 1 if it finds any.

    It removes nothing unless --delete is given, and closes the gaps in capture that have left nothing. Connect as the
    owner of the tables.

    \b
    Example:
      reconciler sweep --list > orphans.jsonl
      reconciler sweep --delete orphans.jsonl
    """
    try:
        age = parse_duration(older_than)
    except ValueError as error:
        raise UsageError(f"Invalid value for '--older-than': {error}") from None
    if as_list and delete is not None:
        raise UsageError("--list and --delete are separate steps: read the list between them.")
    if accept_gap and delete is not None:
        raise UsageError("--delete and --accept-gap are separate steps: accept a gap once its orphans are gone.")
    if none_borrowed and delete is None:
        raise UsageError("--none-borrowed goes only with --delete.")
    settings = Settings.load()

    if delete is not None:
        with _progress() as advance:
            queued = anyio.run(partial(queue_list, settings, delete, age, advance, none_borrowed=none_borrowed))
        if as_json:
            print_json(queued._asdict())
        else:
            print(*_describe_queued(queued, age), sep="\n")
        return

    report, notes = anyio.run(_census, settings, age, as_list, accept_gap)
    with redirect_stdout(sys.stderr if as_list else sys.stdout):
        if as_json:
            print_json(report)
        else:
            print(*map(printable, _describe(report, notes)), sep="\n")
    raise typer.Exit(0 if report["ok"] else 1)


async def _census(settings: Settings, age: float, as_list: bool, accept_gap: bool) -> tuple[dict[str, Any], list[str]]:
    """Returns the report, and the notes to add to its text."""
    async with open_census(settings, age) as census:
        if accept_gap and not census.host:
            raise UsageError("--accept-gap applies only with a model.")
        open_gaps = await gaps.before_sweep(settings) if census.host else []
        with _progress() as advance:
            await census.run(advance)
        objects = size = 0
        for orphan in census.orphan_objects():
            objects, size = objects + 1, size + orphan.size
            if as_list:
                sys.stdout.buffer.write(orphan.line())
        by_rule: Counter[str] = Counter()
        for rule in census.rules.values():
            for group in census.ownerless(rule):
                by_rule[rule.place] += group.orphan.rows
                if as_list:
                    sys.stdout.buffer.write(group.orphan.line())
        vectors, of_vectors = sweep_vectors.count(census.vectors, as_list)
        sys.stdout.flush()
        details = {
            "ownerless_rows": [{"rule": rule, "rows": rows} for rule, rows in by_rule.items()],
            "missing_objects": [
                {"rule": rule, "store": store, "rows": rows} for (rule, store), rows in census.missing.items()
            ],
            "unplaced_locators": [
                {"rule": rule, "reason": reason, "rows": rows} for (rule, reason), rows in census.unplaced.items()
            ],
        }
        spared = [{"reason": why, "objects": census.spared[why]} for why in Spared if census.spared[why]]
        young = census.all_too_young()
        clean = not any(
            (objects, by_rule, of_vectors["ownerless_vectors"], census.unreachable, census.unreadable_folders)
        )
        report = {
            "ok": clean and not any(details.values()) and not of_vectors["rules_without_vectors"],
            "host": "model" if census.host else "nodease",
            "older_than_seconds": age,
            "objects_listed": census.listed.total(),
            "orphan_objects": objects,
            "orphan_bytes": size,
            "ownerless_rows": census.count_ownerless(),
            "missing_objects": census.missing.total(),
            "unplaced_locators": census.unplaced.total(),
            "spared": census.spared.total(),
            "too_young": census.too_young,
            "all_too_young": young,
            "unreachable": census.unreachable,
            "unreadable_folders": census.unreadable_folders,
            **vectors,
            "details": details | {"spared": spared} | of_vectors,
            "gaps": await gaps.settle(settings, census, open_gaps, clean=clean, accept=accept_gap),
        }
        notes = [census.stores[name].listing.all_too_young for name in young]
        return report, [*notes, borrowed_advice(census)] if objects and census.borrowers else notes


def _describe(report: dict[str, Any], notes: list[str]) -> Iterator[str]:
    yield f"Objects in the stores: {report['objects_listed']:,}"
    for name, title in _FINDINGS.items():
        if name == "orphan_objects" and report[name]:
            yield f"{title}: {report[name]:,} ({decimal(report['orphan_bytes'])})"
        elif name != "ownerless_rows" or report["host"] == "model":
            yield f"{title}: {report[name]:,}"
        for each in report["details"].get(name, ()):
            yield f"  {each['rows']:,} under {', '.join(text for key, text in each.items() if key != 'rows')}"
    if report["spared"]:
        yield f"Unnamed objects that may be in use, and are spared: {report['spared']:,}"
        yield from (f"  {each['objects']:,} {_SPARED[each['reason']]}" for each in report["details"]["spared"])
    yield from (f"{title}: {report[name]:,}" for name, title in _LEFT_OUT.items() if report[name])
    if report["vector_rules"]:
        yield from sweep_vectors.describe(report)
    yield ""
    yield from notes
    for gap in report["gaps"]:
        yield f"{_GAP_STATES[gap['state']]}: {gap['detail']}"
        if gap["state"] == "open":
            yield f"  {_STAYS_OPEN[gap['reason']]}"
    if report["ok"]:
        unless = ", unless it is among what was spared" if report["spared"] or report["spared_vectors"] else ""
        yield f"Nothing older than {format_duration(report['older_than_seconds'])} has leaked{unless}."
    elif report["unplaced_locators"]:
        yield "Check the mount path, the bucket and the prefix first, since objects in use could pass for orphans."
    elif report["host"] == "nodease":
        yield "Nodease's uploads that are not documents yet look like orphans too. See docs/nodease/operations.md."
    else:
        yield "Nothing was removed. docs/guides/old-leaks.md has the next steps."


def _describe_queued(queued: Queued, age: float) -> Iterator[str]:
    yield f"Entries in the list: {queued.entries:,}"
    yield f"Queued for removal: {queued.objects:,} objects and {queued.row_entries:,} entries of rows"
    if queued.vector_entries:
        yield f"Queued for removal after the long grace period: {queued.vector_entries:,} entries of vectors"
    if queued.kept:
        yield (
            f"Left alone: {queued.kept:,}. These are in use, have changed, are already queued or gone, "
            f"or are younger than {format_duration(age)} (see --older-than)."
        )
    if queued.events:
        yield ""
        yield "Nothing is gone yet. The daemon checks each entry once more and removes it, with all that its rows own."
        yield "If no daemon is running, run `reconciler run --once`. `reconciler status` shows what still waits."


@contextmanager
def _progress() -> Iterator[Advance]:
    """No step knows its size beforehand, so each bar pulses beside its count until the next step begins."""
    columns = (TextColumn("{task.description}"), BarColumn(), TextColumn("{task.completed:,}"), TimeElapsedColumn())
    steps: dict[str, TaskID] = {}
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bars:

        def advance(step: str, count: int) -> None:
            if step not in steps:
                for task in bars.tasks:
                    bars.update(task.id, total=task.completed)
                steps[step] = bars.add_task(step, total=None)
            bars.advance(steps[step], count)

        yield advance
