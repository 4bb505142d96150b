import sys
from collections.abc import Awaitable, Callable
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, TypeVar, cast

import anyio
import typer

from reconciler.cli.common import AsJson, console, print_json, table, text_option
from reconciler.durations import format_duration
from reconciler.errors import ReconcilerError
from reconciler.hosts import registry
from reconciler.hosts.model import evidence, examples, file, identities
from reconciler.hosts.model.check import Report
from reconciler.hosts.model.check import check as check_model
from reconciler.hosts.model.draft import draft as draft_model
from reconciler.hosts.model.draft.text import NO_RULE, as_toml
from reconciler.hosts.model.explain import explanation, output
from reconciler.hosts.model.graph import mermaid
from reconciler.hosts.model.install import stored_source
from reconciler.hosts.model.mistakes import printable
from reconciler.postgres.connection import Connection
from reconciler.postgres.long_reads import giving_way
from reconciler.settings import Settings

T = TypeVar("T")

app = typer.Typer(
    no_args_is_help=True,
    help="Draft, check or explain a model of what rows own.\n\n\b\nExample:\n  reconciler model draft > model.toml",
)

Timeout = Annotated[int, typer.Option(min=1, max=86_400, metavar="SECONDS", help="Stop sampling after this long.")]

_SILENCE = "Only samples were read, so the lack of a warning proves nothing."


@app.command()
def draft(as_json: AsJson = False, timeout: Timeout = 120) -> None:
    """Print a model to start from, and change nothing.

    It samples the tables and lists a part of each store, so run it with the daemon's store settings.

    \b
    Example:
      reconciler model draft > model.toml
    """
    found = _unless_nodease(lambda db: draft_model(db, Settings.load(), timeout))
    if as_json:
        print_json(
            {
                "model": as_toml(found),
                "files": [guess._asdict() for guess in found.files],
                "rows": [guess._asdict() for guess in found.rows],
                "vectors": [guess._asdict() for guess in found.vectors],
                "vector_tables": found.vector_tables,
                "soft_deletes": found.soft_deletes,
                "seen": found.seen,
                "skipped": found.skipped,
            }
        )
        return
    # TOML is UTF-8, whatever the terminal's encoding is.
    sys.stdout.buffer.write(as_toml(found).encode())
    if all(guess.doubt for guess in found.of_stores):
        print(NO_RULE, file=sys.stderr)


@app.command()
def example(name: Annotated[str, typer.Argument(metavar="NAME", help="The application, such as rails.")]) -> None:
    """Print the ready model for an application.

    \b
    Example:
      reconciler model example mlflow > model.toml
    """
    sys.stdout.buffer.write(examples.read(name))


@app.command()
def check(
    path: Annotated[Path, typer.Argument(metavar="FILE", readable=False, help="The model.")],
    as_json: AsJson = False,
    timeout: Timeout = 120,
) -> None:
    """Check a model against the database, and change nothing.

    Exits 2 for a mistake in the file, and 1 if the database does not match it or shows what it has not answered.

    \b
    Example:
      reconciler model check model.toml
    """
    source = file.read(path)
    # A mistake in the file is worth hearing of even when the database cannot be reached.
    file.parse(source)
    report = _unless_nodease(lambda db: check_model(db, Settings.load(), source, timeout))
    if as_json:
        print_json(
            {
                "rules": [each._asdict() for each in report.rules],
                "indexes": [each._asdict() for each in report.indexes],
                "warnings": [each.as_data() for each in report.warnings],
                "table_grace_seconds": report.graces,
                "skipped": report.skipped,
                "note": _SILENCE,
            }
        )
    else:
        _show(report)
    raise typer.Exit(1 if report.evidence else 0)


@app.command()
def explain(
    table: Annotated[str, text_option("--table", "NAME", "The row's table, as a model names it.")],
    key: Annotated[str, text_option("--key", "VALUE", "The row's primary key.")],
    path: Annotated[
        Path | None, typer.Option("--model", metavar="FILE", readable=False, help="Use this, not the installed model.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what deleting a live row would remove, and what would stay and why.

    It changes nothing. It looks objects up, so run it with the daemon's store settings.

    \b
    Example:
      reconciler model explain --table upload --key 42
    """
    source = file.read(path) if path else None
    if source is not None:
        file.parse(source)

    async def job(db: Connection) -> explanation.Explanation:
        model = await _installed_source(db, "--model FILE") if source is None else source
        return await explanation.explain(db, Settings.load(), model, table, key)

    data = output.as_data(_unless_nodease(job))
    if as_json:
        print_json(data)
        return
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    for part in output.as_text(data):
        console().print(part)


@app.command()
def graph(
    path: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", readable=False, help="A model. The default is the installed one.")
    ] = None,
) -> None:
    """Print who owns what as a Mermaid diagram.

    A solid arrow leads to what a row owns, and a dotted one to what it only keeps. With a file, it needs no database.

    \b
    Example:
      reconciler model graph model.toml
    """
    source = file.read(path) if path else _unless_nodease(lambda db: _installed_source(db, "a FILE"))
    sys.stdout.buffer.write("".join(f"{line}\n" for line in mermaid(file.parse(source))).encode())


async def _installed_source(connection: Connection, instead: str) -> str:
    if await identities.can_read(connection, "declared_model") and (source := await stored_source(connection)):
        return source
    raise ReconcilerError(f"no model is installed here, or this login may not read it: pass {instead}")


def _unless_nodease(job: Callable[[Connection], Awaitable[T]]) -> T:
    async def guarded(connection: Connection) -> T:
        await registry.refuse_others(
            connection,
            "model",
            "a model does not apply here: reconciler is installed for Nodease, and a database has only one host",
        )
        return await job(connection)

    return anyio.run(partial(giving_way, Settings.load().dsn, guarded, 60, primary=False))


def _show(report: Report) -> None:
    # A table's name may have letters that the terminal's encoding lacks.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    out = console()
    out.print("The model's names match the database.\n" if report.evidence else "The model matches the database.\n")
    counts = (
        (each.rule, each.sampled, "unknown" if each.found is None else each.found, "derived" * each.derived)
        for each in report.rules
    )
    out.print(table(["Rule", "Rows sampled", "Lead to something real", "Data"], counts))
    if any(each.derived for each in report.rules):
        out.print("\nDerived data can be computed again, so it goes after the short grace period.")
    for name, grace in report.graces.items():
        out.print(
            f"The deletes of {printable(name)} wait for at least {format_duration(grace)}, with derived data too."
        )
    if to_build := [(printable(each.table), printable(each.purpose)) for each in report.indexes if not each.exists]:
        out.print("\n`migrate --model` will build these indexes:")
        out.print(table(["Table", "Purpose"], to_build, prose=["Purpose"]))
    else:
        out.print("\n`migrate --model` has no index to build on the application's tables.")
    out.print()
    for warning in report.warnings:
        if not warning.ignore:
            out.print(f"warning: {warning.rule}: {warning.detail}", soft_wrap=True)
    for subject, cause in report.skipped.items():
        out.print(f"Not examined: {printable(subject)}, because {cause}.", soft_wrap=True)
    out.print(_SILENCE, soft_wrap=True)
    if report.evidence:
        out.print("\nThe database shows what this model has not answered, so `migrate --model` will refuse it.")
        out.print("\n".join(evidence.explain(report.evidence, report.ignored)), soft_wrap=True)
