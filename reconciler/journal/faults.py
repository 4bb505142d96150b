"""Why the journal stops cleanup."""

from enum import StrEnum

from reconciler.errors import ReconcilerError

NOT_WITH_A_MODEL = "the journal is for Nodease, so RECONCILER_JOURNAL and `replay` do not apply with a model"


class Fault(StrEnum):
    BEHIND = "behind"
    INCOMPLETE = "incomplete"
    DAMAGED = "damaged"
    UNAVAILABLE = "unavailable"
    NOT_CONFIGURED = "not_configured"
    NOT_OURS = "not_ours"

    @property
    def meaning(self) -> str:
        return _TEXTS[self][0]

    @property
    def remedy(self) -> str:
        return _TEXTS[self][1]


_TEXTS = {
    Fault.BEHIND: (
        "The database is behind the journal, as it is after a restore.",
        "`reconciler replay` shows what was lost, and `reconciler replay --apply` makes it again.",
    ),
    Fault.INCOMPLETE: (
        "The journal lacks segments that were written to it.",
        "Check RECONCILER_JOURNAL and its mount, or put the segments back.",
    ),
    Fault.DAMAGED: (
        "The journal holds a torn or foreign file.",
        "Replace a torn segment with a good copy, and move a foreign file away. `reconciler replay` names the file.",
    ),
    Fault.UNAVAILABLE: (
        "The journal cannot be read or written.",
        "Check RECONCILER_JOURNAL. Its folder or bucket must exist, and allow listing, reading and writing.",
    ),
    Fault.NOT_OURS: (
        "The journal belongs to another database (store_not_ours).",
        "After a restore, run `reconciler adopt-volume --take-over`. In a copy, remove RECONCILER_JOURNAL and run "
        "`reconciler policy set --no-journal`.",
    ),
    Fault.NOT_CONFIGURED: (
        "This database uses a journal, and RECONCILER_JOURNAL is not set here.",
        "Set it, or end the journal's use with `reconciler policy set --no-journal`.",
    ),
}


class JournalError(ReconcilerError):
    """`detail` may name a file of the journal, so it is for commands and never for the daemon's log."""

    def __init__(self, fault: Fault, detail: str = "") -> None:
        self.fault = fault
        self.finding = f"{fault.meaning} {detail}".strip()
        super().__init__(f"{self.finding} {fault.remedy}")
