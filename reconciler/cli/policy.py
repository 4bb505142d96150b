import re
from typing import Annotated, Any

import typer

from reconciler.cli.common import AsJson, has_model, print_json, with_database
from reconciler.cli.pause import TIMEOUT_SECONDS, describe_stops
from reconciler.durations import format_duration, parse_duration
from reconciler.engine import policy as safety
from reconciler.errors import UsageError
from reconciler.journal import tables as journal
from reconciler.journal.faults import NOT_WITH_A_MODEL
from reconciler.postgres.connection import Connection

app = typer.Typer(
    no_args_is_help=True,
    help="Set or show the policy that all replicas follow.\n\n\b\nExample:\n  reconciler policy set --grace 24h",
)


@app.command("set")
def set_policy(
    grace: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long a delete waits, such as 24h. 0s is off.")
    ] = None,
    derived: Annotated[
        str | None, typer.Option(metavar="DURATION", help="With a model: a shorter wait for derived data, such as 5m.")
    ] = None,
    brake: Annotated[
        str | None,
        typer.Option(metavar="N|off", help="Stop an organization's cleanup after more than N deletes in an hour."),
    ] = None,
    keep_proofs: Annotated[
        str | None, typer.Option(metavar="DURATION|forever", help="How long proofs of erasure stay, such as 1095d.")
    ] = None,
    no_journal: Annotated[
        bool, typer.Option("--no-journal", help="Let replicas without RECONCILER_JOURNAL work again.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Change the policy, for the deletes that are waiting too. It needs the owner's login.

    --grace sets both grace periods, unless --derived is given too. The brake counts documents or, with a model, rows.

    \b
    Example:
      reconciler policy set --grace 48h --derived 5m --brake 1000
    """
    changes: dict[str, float | None] = {}
    for name, text in (("grace", grace), ("derived", derived)):
        if text is not None:
            changes[f"{name}_seconds"] = 0 if text.strip().lower() in ("0", "off") else seconds_in(f"--{name}", text)
    if brake is not None:
        changes["brake"] = _brake(brake.strip().lower())
    if keep_proofs is not None:
        changes["keep_proofs_seconds"] = _keep_proofs(keep_proofs)
    if not changes and not no_journal:
        raise UsageError("nothing to set: pass --grace, --derived, --brake, --keep-proofs or --no-journal")

    async def change(db: Connection) -> tuple[dict[str, Any], bool]:
        if derived is not None:
            await _require_derived_to_fit(db, changes)
        if no_journal:
            if await has_model(db):
                raise UsageError(NOT_WITH_A_MODEL)
            await journal.stop(db)
        if changes:
            await safety.set_policy(db, changes)
        return await _read(db)

    _print(*with_database(change, TIMEOUT_SECONDS), as_json)


@app.command()
def show(as_json: AsJson = False) -> None:
    """Show the policy, the pauses and the tripped brakes.

    \b
    Example:
      reconciler policy show --json
    """
    _print(*with_database(_read, primary=False), as_json)


def seconds_in(option: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UsageError(f"Invalid value for '{option}': {error}") from None


async def _require_derived_to_fit(db: Connection, changes: dict[str, float | None]) -> None:
    if not await has_model(db):
        raise UsageError("--derived applies only with a model. Nodease hides a deleted document's chunks at once.")
    policy: dict[str, Any] = await safety.policy(db) | changes
    if policy["derived_seconds"] > policy["grace_seconds"]:
        raise UsageError(
            f"--derived cannot be longer than the grace period, which is {format_duration(policy['grace_seconds'])}. "
            "Pass --grace too. Nothing changed."
        )


def _brake(text: str) -> int | None:
    if text == "off":
        return None
    if not re.fullmatch(r"[0-9]{1,15}|[0-9]{1,3}([,_][0-9]{3}){1,4}", text):
        raise UsageError("Invalid value for '--brake': it is a whole number, or off")
    return int(text.replace(",", ""))


def _keep_proofs(text: str) -> float | None:
    if text.strip().lower() == "forever":
        return None
    # Elsewhere 0 means "off", and here it would remove every proof.
    if (seconds := seconds_in("--keep-proofs", text)) < 1:
        raise UsageError("Invalid value for '--keep-proofs': it is at least 1s, or forever")
    return seconds


async def _read(db: Connection) -> tuple[dict[str, Any], bool]:
    policy, model = await safety.policy(db), await has_model(db)
    if not model and (await journal.JournalTables.on(db).state()).journal:
        policy["journal"] = True
    return policy, model


def _print(policy: dict[str, Any], model: bool, as_json: bool) -> None:
    if as_json:
        print_json(policy)
        return
    grace, brake, unit = policy["grace_seconds"], policy["brake"], "rows" if model else "documents"
    print(f"Grace period: {format_duration(grace) if grace else 'off'}")
    if model:
        derived = policy["derived_seconds"]
        print(f"Derived data: {format_duration(derived) if derived else 'off'}")
    print(f"Brake:        {'off' if brake is None else f'{brake:,} {unit} of an organization within an hour'}")
    kept = policy["keep_proofs_seconds"]
    print(f"Keep proofs:  {format_duration(kept) if kept else 'forever'}")
    if policy.get("journal"):
        print("Journal:      in use, so a replica without it gets no work")
    for line in describe_stops(policy):
        print(line)
