"""What /healthz and /readyz answer from."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

# The recovery loop asks the database something several times within this.
_SILENCE_SECONDS = 6


class Health:
    def __init__(self, stuck_seconds: float) -> None:
        self._stuck_seconds = stuck_seconds
        self._running: dict[object, tuple[str, float]] = {}
        self._database_answered: float | None = None
        self.stopping = False

    @contextmanager
    def watch(self, name: str, limits: float = 1) -> Iterator[None]:
        """Marks work that has time limits of its own, so that taking longer than them all is a bug."""
        key = object()
        self._running[key] = (name, time.monotonic() + limits * self._stuck_seconds)
        try:
            yield
        finally:
            del self._running[key]

    def note_database(self, *, answered: bool) -> None:
        self._database_answered = time.monotonic() if answered else None

    def why_not_alive(self) -> str | None:
        stuck = sorted({name for name, deadline in self._running.values() if time.monotonic() > deadline})
        return f"stuck: {', '.join(stuck)}" if stuck else None

    def why_not_ready(self) -> str | None:
        if self.stopping:
            return "shutting down"
        if self._database_answered is None or time.monotonic() - self._database_answered > _SILENCE_SECONDS:
            return "the database does not answer"
        return None
