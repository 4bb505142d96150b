"""Whether a large collection's lists must be searched.

Chroma has no filter for "this key holds a list", and it searches lists by comparing each value with each record. So
once those searches have cost as much as reading the whole collection, a survey does that and notes the keys of lists.
Only a survey that has seen every record can spare a search.
"""

import math
import time
from collections.abc import Awaitable, Callable, Collection

import anyio

# It is shorter than the default grace period, so a survey has seen what a row owned when it was deleted.
_VALID_SECONDS = 240
# A survey costs as much as the search for so many values, and for one more with every so many records.
_SURVEY_VALUES = 350
_RECORDS_PER_VALUE = 1500


class Lists:
    """What is known of one collection."""

    def __init__(self) -> None:
        self._turn = anyio.Lock()
        self._searched = 0
        self._is_too_large = False
        self._keys: set[str] = set()
        self._valid_until = -math.inf

    async def may_be_under(
        self, keys: Collection[str], values: int, size: int, survey: Callable[[], Awaitable[set[str]]]
    ) -> bool:
        async with self._turn:
            if time.monotonic() >= self._valid_until:
                self._searched += values
                if self._is_too_large or self._searched < _SURVEY_VALUES + size // _RECORDS_PER_VALUE:
                    return True
                began, self._searched = time.monotonic(), 0
                with anyio.move_on_after(_VALID_SECONDS / 2) as limit:
                    self._keys = await survey()
                if limit.cancelled_caught:
                    self._is_too_large = True
                    return True
                self._valid_until = began + _VALID_SECONDS
            return not self._keys.isdisjoint(keys)
