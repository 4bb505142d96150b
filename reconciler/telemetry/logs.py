"""Log lines whose every value comes from a closed set. No exception's text ever reaches one."""

import logging
import re
import sys
import threading
import traceback
from pathlib import PurePath

import structlog

from reconciler.errors import ReconcilerError

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()

_PACKAGE = PurePath(__file__).parents[1]


def describe(error: BaseException) -> dict[str, str]:
    """What may be said of an exception: its root cause's class, its SQLSTATE, and where in our code."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    # A timeout's cause is only the cancellation that carried it out.
    cause = None if isinstance(error, TimeoutError) else error.__cause__
    facts = describe(cause) if cause else {"exception": type(error).__name__}
    sqlstate = getattr(error, "sqlstate", None)
    if isinstance(sqlstate, str) and re.fullmatch(r"[0-9A-Z]{5}", sqlstate):
        facts["sqlstate"] = sqlstate
    if isinstance(error, ReconcilerError) and (step := getattr(error, "step", None)):
        facts["step"] = step
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        path = PurePath(frame.f_code.co_filename)
        if path.is_relative_to(_PACKAGE):
            facts.setdefault("location", f"{path.relative_to(_PACKAGE)}:{line}")
    return facts


def summary(error: BaseException) -> str:
    return ", ".join(f"{name} {value}" for name, value in describe(error).items())


class _WithoutText(logging.Handler):
    """Says that a library logged something, and where, but not what."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        source = f"{record.name}:{record.module}:{record.lineno}"
        log.warning("library_message", source=source, **(describe(error) if error else {}))


def _uncaught(error: BaseException | None) -> None:
    log.error("uncaught_exception", **(describe(error) if error else {}))


def configure_output(level: str) -> None:
    terminal = sys.stdout.isatty()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            structlog.dev.ConsoleRenderer(sort_keys=False) if terminal else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )


def configure(level: str) -> None:
    """Sets up our own lines, and closes every other way in which this process could print an exception."""
    configure_output(level)
    logging.basicConfig(handlers=[_WithoutText()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    sys.excepthook = lambda _kind, error, _traceback: _uncaught(error)
    sys.unraisablehook = lambda raised: _uncaught(raised.exc_value)
    threading.excepthook = lambda raised: _uncaught(raised.exc_value)
