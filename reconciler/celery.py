"""The task for a host that keeps Celery Beat instead of running the daemon."""

import subprocess
import sys

from celery import shared_task

from reconciler.errors import ReconcilerError

TASK = "knowledge.cleanup_outbox.process"
QUEUE = "knowledge"


def beat_schedule(seconds: float = 30) -> dict[str, dict[str, object]]:
    """Runs that no worker has started by the next one are dropped, not piled up."""
    return {TASK: {"task": TASK, "schedule": seconds, "options": {"queue": QUEUE, "expires": seconds}}}


@shared_task(name=TASK, queue=QUEUE, ignore_result=True)  # type: ignore[untyped-decorator]
def process() -> None:
    # In a process of its own, because the host's logging would print what the SDK logs, object keys included.
    with subprocess.Popen([sys.executable, "-m", "reconciler", "run", "--once"], stdin=subprocess.DEVNULL) as run:
        try:
            run.wait()
        finally:
            # After a soft time limit, this has it release its leases.
            run.terminate()
    if run.returncode:
        raise ReconcilerError(f"`reconciler run --once` exited with {run.returncode}; its message is in the log above")
