import signal
import sys

import anyio


def demo() -> None:
    """Show cleanup on throwaway data: of files and rows, and through a crash.

    Needs PostgreSQL with pgvector on PATH; in a checkout, `make demo` installs it. Ignores your settings.

    \b
    Example:
      reconciler demo
    """
    from reconciler.sandbox.demo import tell
    from reconciler.sandbox.postgres import Postgres

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda _number, _frame: sys.exit(1))
    with Postgres() as postgres:
        anyio.run(tell, postgres)
