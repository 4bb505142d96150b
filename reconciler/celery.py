"""The task for a host that keeps Celery Beat instead of running the daemon."""

import subprocess
import sys
from contextlib import suppress

from celery import shared_task

from reconciler.errors import ReconcilerError

TASK = "knowledge.cleanup_outbox.process"
QUEUE = "knowledge"


def beat_schedule(seconds: float = 30) -> dict[str, dict[str, object]]:
    """Runs that no worker has started by the next one are dropped, not piled up."""
    options = {"queue": QUEUE, "expires": seconds}
    return {TASK: {"task": TASK, "schedule": seconds, "args": (max(seconds * 0.75, 10),), "options": options}}


@shared_task(name=TASK, queue=QUEUE, ignore_result=True)  # type: ignore[untyped-decorator]
def process(limit_seconds: float = 60) -> None:
    """Leaves what is left after `limit_seconds` to the next run: the queue's workers also ingest."""
    # In a process of its own, because the host's logging would print what the SDK logs, object keys included.
    with subprocess.Popen([sys.executable, "-m", "reconciler", "run", "--once"], stdin=subprocess.DEVNULL) as run:
        try:
            with suppress(subprocess.TimeoutExpired):
                run.wait(limit_seconds)
        finally:
            # It finishes or releases what it holds, and exits with 0.
            run.terminate()
    if run.returncode:
        raise ReconcilerError(f"`reconciler run --once` exited with {run.returncode}; its message is in the log above")
