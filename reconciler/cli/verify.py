from typing import Annotated

import typer

from reconciler.cli.common import AsJson, console, print_json, table, with_long_read
from reconciler.doctor import owners
from reconciler.hosts import registry
from reconciler.hosts.protocol import Check
from reconciler.postgres.connection import Connection
from reconciler.schema import verify as checks
from reconciler.settings import Settings
from reconciler.text import printable


def verify(
    as_json: AsJson = False,
    timeout: Annotated[float, typer.Option(min=1, max=86_400, metavar="SECONDS", help="Limit for each check.")] = 300,
) -> None:
    """Check the guarantees against the live data. Exits 1 on a finding.

    It only reads and locks no row, so it also runs on a standby. Connect as the owner of the application's tables.

    \b
    Example:
      reconciler verify --json
    """
    results = with_long_read(lambda connection, _: _check(connection, timeout), timeout + 5)
    findings = {check.name: check.found for check in results if not check.only_warns}
    warnings = {check.name: check.found for check in results if check.only_warns and check.found}
    clean = not any(findings.values())
    causes = {check.name: check.causes for check in results if check.causes is not None}
    if as_json:
        extras = {"warnings": warnings, "causes": causes}
        print_json({"ok": clean, "findings": findings} | {name: each for name, each in extras.items() if each})
    else:
        console().print(table(["Check", "Found", "Meaning"], (check[:3] for check in results), prose=["Meaning"]))
        if lines := [f"{name}: {printable(cause)}" for name, found in causes.items() for cause in found]:
            print("", *lines, sep="\n")
        if warnings:
            print(f"\nwarning: {', '.join(warnings)}. See docs/guides/old-leaks.md#gaps-in-capture.")
        print("\nNo findings." if clean else "\nSee docs/guides/alerts.md, under 'verify has a finding'.")
    raise typer.Exit(0 if clean else 1)


async def _check(connection: Connection, timeout: float) -> list[Check]:
    results = await checks.verify(connection, timeout)
    results += await (await registry.require(connection)).verifier.check_outside(connection, Settings.load())
    owned = await owners.examine(connection, Settings.load())
    if causes := [f"{each.detail} {each.fix}" for each in owned if each.level == "problem"]:
        results.append(Check("stores_not_ours", len(causes), "stores not known to be this database's", causes))
    return results
