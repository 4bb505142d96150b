"""A remote store's own clock, as the Date header of its replies shows it."""

import time
from email.utils import mktime_tz, parsedate_tz


def time_in(date: str) -> float:
    """Our own time stands in for a header that is missing."""
    parsed = parsedate_tz(date)
    return mktime_tz(parsed) if parsed else time.time()


def least_age(now: float, written: float) -> float:
    """The times may be cut to whole seconds."""
    return max(now - written - 1, 0)


def clock_offset(date: str, asked_at: float) -> float:
    """What to add to a time of the store's to get ours, on the monotonic clock.

    Its Date is cut to whole seconds, so our own time stands in for the store's as far as the two agree.
    """
    ours, earliest = time.monotonic(), time_in(date)
    return ours - min(max(time.time(), earliest), earliest + 1 + ours - asked_at)
