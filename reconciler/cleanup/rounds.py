"""What one claim finds out about an event and its documents, and the verdict that follows."""

from dataclasses import dataclass, field
from typing import Any

from reconciler.database.queue import DocumentRow, Prepared, Verdict
from reconciler.reasons import Action, EventType, Reason
from reconciler.storage.locators import Locator, LocatorParser
from reconciler.storage.store import Misspelled, Outcome, Result

_MAX_UNCOUNTED = 4000
_PRECEDENCE = list(Action)


@dataclass(eq=False, slots=True)
class Document:
    round: "Round" = field(repr=False)
    row: DocumentRow = field(repr=False)
    locator: Locator | None = field(default=None, repr=False)
    outcome: Outcome | None = None
    # Why the document stays.
    reason: Reason | None = None
    # Whether the database has heard the last of it in this round.
    finished: bool = False
    counted: bool = False

    def note(self, result: Result) -> None:
        if isinstance(result, Misspelled):
            result = Reason.OBJECT_MISSPELLED
        if isinstance(result, Outcome):
            ours = result is Outcome.MISSING and self.row.id in self.round.uncounted
            self.outcome = Outcome.DELETED if ours else result
        elif result.action is Action.DEAD_LETTER and self.round.event.abandon:
            self.outcome = Outcome.ABANDONED
        else:
            self.reason = result
            # While a store is away, every row stays. When an object fails, its chunks still go.
            self.finished = result.action is Action.WAIT

    @property
    def ready_for_rows(self) -> bool:
        return not self.finished and (self.outcome is not None or self.reason is not None)

    def stop(self, reason: Reason) -> None:
        self.reason = reason
        self.finished = True


class Round:
    """`progress` carries three things between the rounds of an event:

    cursor     the document at which a KB's next page starts
    failure    the reason that will decide, of those met before the cursor
    uncounted  documents whose objects we deleted but whose rows we could not reach, so as to count them
    """

    def __init__(self, event: Prepared, places: LocatorParser) -> None:
        self.event = event
        self.id = event.id
        self.succeeded_after: float | None = None
        self.reason = None if event.state in ("ready", Reason.TARGET_MISSING) else Reason.of(event.state)
        self._progress: dict[str, Any] = event.progress if isinstance(event.progress, dict) else {}
        uncounted = self._progress.get("uncounted")
        self.uncounted = set(map(str, uncounted)) if isinstance(uncounted, list) else set()
        self.documents = [self._document(row, places) for row in event.documents]

    @property
    def next_page(self) -> str | None:
        return None if self.event.last_page else _after(self.documents[-1].row.id)

    def add_page(self, page: Prepared, places: LocatorParser) -> list[Document]:
        self.event = page
        added = [self._document(row, places) for row in page.documents]
        self.documents += added
        return added

    def _document(self, row: DocumentRow, places: LocatorParser) -> Document:
        document = Document(self, row)
        parsed = places.parse(row.locator)
        if row.status != "delete_pending":
            document.stop(Reason.LIVE_DOCUMENT)
        elif parsed is None:
            # Not counted: the database counts an object only for a row with a locator.
            document.outcome = Outcome.MISSING
        elif isinstance(parsed, Reason):
            document.note(parsed)
        else:
            document.locator = parsed
        return document

    @property
    def closing(self) -> bool:
        return self.event.event_type is EventType.KNOWLEDGE_BASE and self.event.last_page

    def verdict(self) -> Verdict:
        """For an event that has not succeeded."""
        uncounted = self.uncounted - {document.row.id for document in self.documents if document.counted}
        uncounted |= {d.row.id for d in self.documents if d.outcome is Outcome.DELETED and not d.counted}
        progress: dict[str, Any] = {"uncounted": sorted(uncounted)[:_MAX_UNCOUNTED]} if uncounted else {}
        if self.reason:
            return Verdict(self.reason.action, self.reason, progress or None)

        reasons = [Reason.of(self._progress["failure"])] if "failure" in self._progress else []
        cursor = None
        for document in self.documents:
            if not document.finished:
                cursor = document.row.id
                break
            if document.reason:
                reasons.append(document.reason)
        else:
            cursor = self.next_page
        failure = min(reasons, key=lambda reason: _PRECEDENCE.index(reason.action), default=None)

        if cursor is not None:
            if self.event.event_type is EventType.KNOWLEDGE_BASE:
                progress |= {"cursor": cursor, "failure": failure}
            return Verdict(Action.CONTINUE, None, progress or None)
        return Verdict(failure.action if failure else Action.CONTINUE, failure, progress or None)


def _after(document_id: str) -> str | None:
    following = int(document_id.replace("-", ""), 16) + 1
    return f"{following:032x}" if following < 1 << 128 else None
