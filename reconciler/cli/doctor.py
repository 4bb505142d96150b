from typing import Annotated

import anyio
import typer

from reconciler.cli.common import AsJson, console, print_json, table
from reconciler.doctor.preflight import examine
from reconciler.settings import Settings
from reconciler.text import printable


def doctor(
    as_json: AsJson = False,
    sample: Annotated[int, typer.Option(min=1, max=100_000, help="How many live locators to try.")] = 200,
) -> None:
    """Check the database and the stores, and change nothing. Exits 1 on a problem.

    Run it with the daemon's settings. The sample of locators needs a login that can read the application's tables.

    \b
    Example:
      reconciler doctor --sample 1000
    """
    findings = anyio.run(examine, Settings.load(), sample)
    healthy = not any(finding.level == "problem" for finding in findings)
    if as_json:
        print_json({"ok": healthy, "findings": [finding._asdict() for finding in findings]})
    else:
        rows = (
            (each.check, each.level, printable(each.detail) + (f"\nFix: {each.fix}" if each.fix else ""))
            for each in findings
        )
        console().print(table(["Check", "Result", "Detail"], rows, prose=["Detail"]))
    raise typer.Exit(0 if healthy else 1)
