"""What follows from the results of the steps. These functions are pure."""

from collections.abc import Mapping, Sequence

from reconciler.engine.items import Item, Page, Progress, State
from reconciler.engine.queue import Verdict
from reconciler.postgres.pool import StatementFailed
from reconciler.reasons import Action, Reason
from reconciler.stores.store import Outcome

# When an event's items stay for different reasons, the first of these actions applies. An event is not given up
# while any of its items can still go.
_PRECEDENCE = (Action.CONTINUE, Action.CANCEL, Action.WAIT, Action.RETRY, Action.DEAD_LETTER)
# SQLSTATEs that no row's values can cause: a missing or forbidden table, column or function, an unsupported feature,
# a server without resources or write access, and a fault that the host reports.
_DATABASE_FAULTS = ("42", "3F", "0A", "53", "58", "25006", "KL503")
# What a host raises when our delete would reach rows that a barrier protects.
_BARRIERS: dict[str | None, Reason] = {"KL423": Reason.ON_HOLD, "KL424": Reason.PAUSED}


def verdict(pages: Sequence[Page], states: Mapping[Item, State]) -> Verdict:
    """For the pages of one event that has no receipt, in their order.

    An event of many pages goes past the items that stay, and is judged when it has reached its end.
    """
    items = [item for page in pages for item in page.items]
    reasons = [pages[0].earlier_failure] if pages[0].earlier_failure else []
    cursor = pages[-1].next_cursor
    unfinished = False
    for item in items:
        state = states.get(item, Progress.UNFINISHED)
        if state is Progress.UNFINISHED:
            cursor, unfinished = item.id, True
            break
        if state is Reason.AWAITING_SCAN and cursor:
            # A scan's answer expires. By the end of a long event it would have, on every pass.
            return Verdict(Action.WAIT, state, {"cursor": item.id, "failure": decisive(reasons)})
        if isinstance(state, Reason):
            reasons.append(state)

    failure = decisive(reasons)
    if unfinished or cursor:
        return Verdict(Action.CONTINUE, None, {"cursor": cursor, "failure": failure} if cursor else None)
    return Verdict(failure.action if failure else Action.CONTINUE, failure, None)


def decisive(reasons: Sequence[Reason]) -> Reason | None:
    # A young object's wait is long, and must not delay an item that can be tried again sooner.
    return min(reasons, key=lambda it: (_PRECEDENCE.index(it.action), it is Reason.OBJECT_TOO_YOUNG), default=None)


def after_abandoning(result: Outcome | Reason, page: Page) -> Outcome | Reason:
    given_up = page.abandon and isinstance(result, Reason) and result.action is Action.DEAD_LETTER
    return Outcome.ABANDONED if given_up else result


def reason_for(error: Exception) -> Reason:
    if not isinstance(error, StatementFailed):
        return Reason.INTERNAL_ERROR
    if error.sqlstate in _BARRIERS:
        return _BARRIERS[error.sqlstate]
    if error.busy:
        return Reason.ROW_BUSY
    if error.slow:
        return Reason.ROW_SLOW
    if (error.sqlstate or "").startswith(_DATABASE_FAULTS):
        return Reason.DATABASE_FAULT
    return Reason.ROW_REFERENCED if error.sqlstate in ("23503", "23001") else Reason.STATEMENT_FAILED
