"""Finding the few items that make a whole set fail."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Failure = TypeVar("Failure")

# More than two, because a failing try can cost a whole timeout while a passing one is cheap.
_PIECES = 8


async def bisect(
    items: Sequence[Item],
    attempt: Callable[[Sequence[Item]], Awaitable[Failure | None]],
    *,
    give_up: Callable[[], bool] = lambda: False,
) -> dict[Item, Failure]:
    """Tries the items together, and then ever smaller pieces of whatever fails. Returns those that fail alone.

    `attempt` returns None on success. The pieces are tried in order. `give_up` ends the search early, but only once
    the first piece has been decided, so that repeated searches always get further.
    """
    culprits: dict[Item, Failure] = {}
    pending = [items] if items else []
    decided = False
    while pending and not (decided and give_up()):
        piece = pending.pop()
        failure = await attempt(piece)
        if failure is not None and len(piece) > 1:
            size = -(-len(piece) // _PIECES)
            pending += reversed([piece[start : start + size] for start in range(0, len(piece), size)])
            continue
        decided = True
        if failure is not None:
            culprits[piece[0]] = failure
    return culprits
