"""For the commands that act on many events, one transaction each: reading their ids, the progress and the summary."""

import io
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import NamedTuple
from uuid import UUID

import asyncpg
import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from reconciler.cli.common import parse_id, print_json, with_database
from reconciler.errors import ReconcilerError, UsageError
from reconciler.postgres.connection import Connection

_BUSY = "locked by another transaction: try again"
_LISTED = 10
_MAX_INPUT_MB = 40


class Verb(NamedTuple):
    doing: str
    did: str
    # It is also the name of the count in JSON.
    done: str


class Action(NamedTuple):
    act: Callable[[UUID], Awaitable[None]]
    # What to say for a SQLSTATE with its detail, or with any other under None.
    refusals: dict[tuple[str, str | None], str]
    # Goes around all the events together.
    around: AbstractAsyncContextManager[None] = nullcontext()


def read_ids(values: Sequence[str], verb: Verb) -> list[UUID]:
    """`-` stands for one id a line on standard input."""
    ids = [_id(value, "--event", verb) for value in values if value != "-"]
    if "-" in values:
        if sys.stdin.isatty():
            print("Reading event ids, one a line. End with Ctrl-D.", file=sys.stderr)
        limit = _MAX_INPUT_MB * 1_000_000
        data = sys.stdin.buffer.read(limit + 1)
        if len(data) > limit:
            raise UsageError(
                f"stdin is over the limit of {_MAX_INPUT_MB} MB, about a million ids, so nothing was {verb.done}: "
                "split it"
            )
        lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="replace")
        ids += (_id(line, f"line {n} of stdin", verb) for n, line in enumerate(lines, 1) if line.strip())
    return list(dict.fromkeys(ids))


def act_on_each(
    events: list[UUID], prepare: Callable[[Connection], Awaitable[Action]], verb: Verb, as_json: bool
) -> None:
    """Exits with 1 if any was refused. `prepare` may reorder the events."""
    done = 0
    refused: dict[UUID, tuple[str, str]] = {}

    async def prepare_and_act(connection: Connection) -> None:
        action = await prepare(connection)
        async with action.around:
            await act_on_all(action)

    async def act_on_all(action: Action) -> None:
        nonlocal done
        act, refusals, _ = action
        refusals = refusals | {("55P03", None): _BUSY, ("40P01", None): _BUSY}
        quiet = len(events) < 2 or not sys.stderr.isatty()
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True, disable=quiet) as progress:
            for each in progress.track(events, description=verb.doing):
                try:
                    await act(each)
                    done += 1
                except asyncpg.PostgresError as error:
                    sqlstate = error.sqlstate or ""
                    if not (cause := refusals.get((sqlstate, error.detail)) or refusals.get((sqlstate, None))):
                        raise
                    refused[each] = sqlstate, cause

    try:
        with_database(prepare_and_act, 600)
    except KeyboardInterrupt:
        raise ReconcilerError(f"interrupted; the one under way may have been {verb.done} too") from None
    finally:
        # What was done before an interruption or a lost connection stands.
        if not isinstance(sys.exception(), UsageError):
            _summarize(len(events), done, refused, verb, as_json)
    raise typer.Exit(1 if refused else 0)


def _id(text: str, place: str, verb: Verb) -> UUID:
    try:
        return parse_id(text)
    except typer.BadParameter:
        raise UsageError(
            f"{place} is not an event id, so nothing was {verb.done}. `events list --ids` prints ids, one a line in "
            "UTF-8."
        ) from None


def _summarize(total: int, done: int, refused: dict[UUID, tuple[str, str]], verb: Verb, as_json: bool) -> None:
    if as_json:
        refusals = [{"id": event, "sqlstate": state} for event, (state, _) in refused.items()]
        print_json({"total": total, verb.done: done, "refused": refusals})
        return
    for event, (_, cause) in list(refused.items())[:_LISTED]:
        print(f"{event}: {cause}", file=sys.stderr)
    if len(refused) > _LISTED:
        print(f"and {len(refused) - _LISTED:,} more; --json lists them all", file=sys.stderr)
    print(f"{verb.did} {done:,} of {total:,}" + (f"; {len(refused):,} refused." if refused else "."))
