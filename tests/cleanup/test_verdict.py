import pytest

from reconciler.engine.items import Item, Page, Progress
from reconciler.engine.queue import Verdict
from reconciler.engine.verdict import after_abandoning, reason_for, verdict
from reconciler.postgres.pool import StatementFailed
from reconciler.reasons import Action, EventType, Reason
from reconciler.stores.store import Outcome

DONE, UNFINISHED = Progress.DONE, Progress.UNFINISHED
CANCEL, WAIT, RETRY, DEAD = Reason.TARGET_NOT_HIDDEN, Reason.ROW_BUSY, Reason.STATEMENT_FAILED, Reason.LOCATOR_TRAVERSAL


def page(ids="", next_cursor=None, earlier_failure=None, abandon=False):
    items = [Item("event", id, None, None, None, next_cursor is None) for id in ids]
    return Page("event", EventType.KNOWLEDGE_BASE, 0, abandon, earlier_failure, next_cursor, 0, items)


def judge(pages, *states):
    """The states are those of the first items, in their order."""
    return verdict(pages, dict(zip((item for each in pages for item in each.items), states, strict=False)))


def resume_at(cursor, failure=None):
    return Verdict(Action.CONTINUE, None, {"cursor": cursor, "failure": failure})


def test_only_a_receipt_makes_a_success():
    assert judge([page("ab")], DONE, DONE) == Verdict(Action.CONTINUE, None, None)


def test_an_item_without_a_state_is_where_the_next_batch_starts():
    assert judge([page("abc")], DONE) == resume_at("b")
    assert judge([page("ab", "c"), page("cd", "e")], DONE, DEAD, UNFINISHED, WAIT) == resume_at("c", DEAD)
    assert judge([page([None])]) == Verdict(Action.CONTINUE, None, None)


@pytest.mark.parametrize(("stronger", "weaker"), [(CANCEL, WAIT), (WAIT, RETRY), (RETRY, DEAD)])
def test_the_reason_that_gives_up_least_decides_wherever_it_was_met(stronger, weaker):
    for first, second in ((stronger, weaker), (weaker, stronger)):
        assert judge([page("abc")], first, DONE, second) == Verdict(stronger.action, stronger, None)
        assert judge([page("a", earlier_failure=first)], second) == Verdict(stronger.action, stronger, None)


def test_a_failure_is_carried_along_and_judged_on_the_last_page():
    assert judge([page("a", "b"), page("b", "c")], DEAD, DONE) == resume_at("c", DEAD)
    assert judge([page("c", "d", earlier_failure=DEAD)], DONE) == resume_at("d", DEAD)
    assert judge([page("d", earlier_failure=DEAD)], DONE) == Verdict(Action.DEAD_LETTER, DEAD, None)


def test_a_long_event_waits_for_a_scan_where_it_stands():
    scan = Reason.AWAITING_SCAN
    waiting = Verdict(Action.WAIT, scan, {"cursor": "b", "failure": DEAD})
    assert judge([page("abc", "d")], DEAD, scan, scan) == waiting
    assert judge([page("abc")], DEAD, scan, scan) == Verdict(Action.WAIT, scan, None)


def test_only_what_would_be_a_dead_letter_is_abandoned_and_only_on_request():
    results = [DEAD, WAIT, RETRY, Outcome.SHARED]
    assert [after_abandoning(result, page()) for result in results] == results
    assert [after_abandoning(result, page(abandon=True)) for result in results] == [Outcome.ABANDONED, *results[1:]]


def test_an_error_is_blamed_on_the_row_the_database_or_the_program():
    expected = {
        "55P03": Reason.ROW_BUSY,
        "40P01": Reason.ROW_BUSY,
        "57014": Reason.ROW_SLOW,
        "42P01": Reason.DATABASE_FAULT,
        "KL503": Reason.DATABASE_FAULT,
        "23503": Reason.ROW_REFERENCED,
        "23505": Reason.STATEMENT_FAILED,
        None: Reason.STATEMENT_FAILED,
    }
    assert {sqlstate: reason_for(StatementFailed(sqlstate, "")) for sqlstate in expected} == expected
    assert reason_for(KeyError()) is Reason.INTERNAL_ERROR
