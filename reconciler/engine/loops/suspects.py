"""When to run an event that may kill the process, with no other in it."""

import time

from reconciler.engine.queue import Claim

_PATIENCE = 2.0
_LONGEST_PATIENCE = 600


class Suspects:
    """Suspects take turns with ordinary batches, and hold those up for a bounded time.

    If the batches in flight do not end in that time, claims go on for as long again, and the next wait is
    twice as long. So neither side starves.
    """

    def __init__(self) -> None:
        self.wanted = False
        self._patience = _PATIENCE
        self._hold_until = 0.0
        self._ask_again_at = 0.0

    def hold_claims(self, running: int) -> bool:
        now = time.monotonic()
        if not running:
            self._hold_until = 0
        elif self.wanted and now > self._hold_until:
            self.wanted = False
            self._ask_again_at = now + self._patience
            self._patience = min(self._patience * 2, _LONGEST_PATIENCE)
        return now < self._hold_until

    def note(self, claim: Claim, *, alone: bool) -> None:
        now = time.monotonic()
        if alone:
            self.wanted = False
            self._patience = _PATIENCE
            self._hold_until = now + _PATIENCE if claim.events else 0
            # A suspect that is locked must not keep the other events waiting.
            self._ask_again_at = 0 if claim.events else now + _PATIENCE
        elif claim.suspects and not self.wanted and now >= self._ask_again_at:
            self.wanted = True
            self._hold_until = now + self._patience
