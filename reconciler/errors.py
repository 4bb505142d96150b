"""Errors whose text is our own, and so the only ones whose text may be shown."""


class ReconcilerError(Exception):
    exit_code = 1


class UsageError(ReconcilerError):
    """A setting or an argument is wrong."""

    exit_code = 2
