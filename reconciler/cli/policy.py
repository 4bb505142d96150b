import re
from typing import Annotated

import typer

from reconciler.cli.common import NODEASE_PANEL, AsJson, print_json, with_host
from reconciler.cli.pause import TIMEOUT_SECONDS, describe_stops
from reconciler.durations import format_duration, parse_duration
from reconciler.errors import UsageError
from reconciler.hosts.protocol import Host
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
        str | None, typer.Option(metavar="DURATION", help="A shorter wait for derived data, such as 5m.")
    ] = None,
    brake: Annotated[
        str | None,
        typer.Option(metavar="N|off", help="Stop a tenant's cleanup after more than N deleted rows in an hour."),
    ] = None,
    keep_proofs: Annotated[
        str | None, typer.Option(metavar="DURATION|forever", help="How long proofs of erasure stay, such as 1095d.")
    ] = None,
    no_journal: Annotated[
        bool,
        typer.Option(
            "--no-journal", help="Let replicas without RECONCILER_JOURNAL work again.", rich_help_panel=NODEASE_PANEL
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Change the policy, for the deletes that are waiting too. It needs the owner's login.

    --grace sets both grace periods, unless --derived is given too.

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
        raise UsageError("nothing to set: pass --grace, --derived, --brake or --keep-proofs")

    async def change(db: Connection, host: Host) -> None:
        await host.commands.change_policy(db, changes, no_journal)
        await _print(db, host, as_json)

    with_host(change, TIMEOUT_SECONDS)


@app.command()
def show(as_json: AsJson = False) -> None:
    """Show the policy, the pauses and the tripped brakes.

    \b
    Example:
      reconciler policy show --json
    """
    with_host(lambda db, host: _print(db, host, as_json), primary=False)


def seconds_in(option: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UsageError(f"Invalid value for '{option}': {error}") from None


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


async def _print(db: Connection, host: Host, as_json: bool) -> None:
    policy, own_lines = await host.commands.read_policy(db)
    if as_json:
        print_json(policy)
        return
    grace, brake, unit = policy["grace_seconds"], policy["brake"], host.terms.unit
    print(f"Grace period: {format_duration(grace) if grace else 'off'}")
    for line in own_lines:
        print(line)
    print(f"Brake:        {'off' if brake is None else f'{brake:,} {unit} of an organization within an hour'}")
    kept = policy["keep_proofs_seconds"]
    print(f"Keep proofs:  {format_duration(kept) if kept else 'forever'}")
    for line in describe_stops(policy):
        print(line)
