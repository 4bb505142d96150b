"""The closed sets of event types, statuses and reason codes."""

from enum import StrEnum
from typing import Self


class EventType(StrEnum):
    DOCUMENT = "document.purge"
    KNOWLEDGE_BASE = "knowledge_base.purge"
    VERSION = "document_version.cleanup_superseded"
    ROWS = "rows.purge"


class Status(StrEnum):
    PENDING = "pending"
    LEASED = "leased"
    RETRY_SCHEDULED = "retry_scheduled"
    SUCCEEDED = "succeeded"
    CANCELLED = "cancelled"
    DEAD_LETTERED = "dead_lettered"


class Action(StrEnum):
    """What becomes of an event that did not succeed."""

    CONTINUE = "continue"
    CANCEL = "cancel"
    WAIT = "wait"
    RETRY = "retry"
    DEAD_LETTER = "dead_letter"


_ABANDON = "Remove the object yourself if it should go, then redrive with --abandon-unreachable."

# Where the store is known, setting_names.naming() puts its own setting in the place of these.
_URL = "`RECONCILER_STORE_<NAME>_URL`"
_ROOT = f"`RECONCILER_LOCAL_ROOT` or {_URL}"
_BUCKET = f"`RECONCILER_S3_BUCKET` or {_URL}"


class Reason(StrEnum):
    action: Action
    remedy: str

    def __new__(cls, code: str, action: Action = Action.RETRY, remedy: str = "") -> Self:
        reason = str.__new__(cls, code)
        reason._value_ = code
        reason.action = action
        reason.remedy = remedy
        return reason

    @classmethod
    def of(cls, code: object) -> "Reason":
        """The reason for a stored code, which another program may have written."""
        return next((reason for reason in cls if reason == code), cls.OTHER)

    VOLUME_NOT_CONFIGURED = (
        "volume_not_configured",
        Action.WAIT,
        f"The file is on a volume. Mount it and set {_ROOT} on every replica.",
    )
    VOLUME_NOT_TRUSTED = (
        "volume_not_trusted",
        Action.WAIT,
        "Neither the file nor the marker is there. Restore the mount or, if this is the right volume, "
        "run `reconciler adopt-volume`.",
    )
    VOLUME_MOUNT_AWAY = (
        "volume_mount_away",
        Action.WAIT,
        "The file is under a second file system below the root, which is away, fails or has no marker. Restore that "
        "mount. `reconciler doctor` names it, and says what to do if it is gone for good.",
    )
    VOLUME_UNAVAILABLE = (
        "volume_unavailable",
        Action.WAIT,
        f"The volume at {_ROOT} is missing, hangs, gives I/O errors or has no room for the marker. Repair the mount.",
    )
    VOLUME_READ_ONLY = (
        "volume_read_only",
        Action.WAIT,
        "Mount the volume read-write, and let the daemon's user write to its root.",
    )
    S3_NOT_CONFIGURED = (
        "s3_not_configured",
        Action.WAIT,
        f"The object is in S3. Set {_BUCKET} on every replica.",
    )
    S3_NOT_TRUSTED = (
        "s3_not_trusted",
        Action.WAIT,
        f"The key is absent, and none of our objects has been seen in this bucket yet. Correct {_BUCKET} "
        "or, if this is the right bucket, run `reconciler adopt-volume`.",
    )
    S3_UNAVAILABLE = (
        "s3_unavailable",
        Action.WAIT,
        f"S3 does not answer, throttles, or has no such bucket. Check the endpoint, the proxy and {_BUCKET}.",
    )
    S3_DENIED = (
        "s3_denied",
        Action.WAIT,
        "S3 refuses our requests. Repair the credentials or the IAM policy; `reconciler doctor` tests them.",
    )
    STORE_NOT_CONFIGURED = (
        "store_not_configured",
        Action.WAIT,
        f"Its rule names a store that the daemon lacks. `reconciler doctor` says which. Set {_URL} on every replica.",
    )
    STORE_NOT_TRUSTED = (
        "store_not_trusted",
        Action.WAIT,
        f"Nothing was found, and nothing of ours has been seen in this store yet. Correct {_URL} or, if this is the "
        "right store, run `reconciler adopt-volume`.",
    )
    STORE_UNAVAILABLE = (
        "store_unavailable",
        Action.WAIT,
        f"The store does not answer, throttles, or has no such database or container. Check it, and {_URL}.",
    )
    STORE_DENIED = (
        "store_denied",
        Action.WAIT,
        "The store refuses our requests. Check `RECONCILER_STORE_<NAME>_KEY` and the rights that it gives.",
    )
    FILTER_REFUSED = (
        "filter_refused",
        Action.WAIT,
        "The store refuses the rule's filter, for example because a field has no index or does not exist. Add the "
        "index or correct the rule; `reconciler model check` names it.",
    )
    STORE_NOT_OURS = (
        "store_not_ours",
        Action.WAIT,
        "The store belongs to another database. Give a copy, such as a staging system, stores of its "
        "own. After a restore or a major upgrade, run `reconciler adopt-volume --take-over`.",
    )
    STORE_SWAPPED = (
        "store_swapped",
        Action.WAIT,
        "The store's name leads to an address that another of the model's stores had. If that is a mistake, correct "
        "the URLs. If the stores have changed names, change them in the model too and run `reconciler migrate "
        "--model`. If its objects have moved there, run `reconciler adopt-volume --store NAME`.",
    )
    MARKER_UNREADABLE = (
        "marker_unreadable",
        Action.WAIT,
        "The store's `.reconciler-owner-` marker is damaged, so its owner is unknown. In the database that should own "
        "the store, run `reconciler adopt-volume --take-over`.",
    )
    STORE_SLOW = (
        "store_slow",
        Action.WAIT,
        "Earlier calls to the store have not returned. Check its latency if this lasts.",
    )
    ROW_BUSY = (
        "row_busy",
        Action.WAIT,
        "Another transaction holds one of the rows. If this lasts, find it in pg_stat_activity and end it.",
    )
    ROW_SLOW = (
        "row_slow",
        Action.WAIT,
        "Deleting one of its rows takes long, so it waits for its turn to run alone. Look for a slow trigger or "
        "cascade.",
    )
    DATABASE_FAULT = (
        "database_fault",
        Action.WAIT,
        "The purge meets a missing table, column or privilege, a server that cannot write, or a trigger that refuses "
        "every row. `reconciler doctor` and the SQLSTATE in the daemon's log name the cause; the "
        "events resume once it is repaired.",
    )
    PAUSED = (
        "paused",
        Action.WAIT,
        "Cleanup is paused. `reconciler resume` lets it go on, with `--organization` if only one tenant was paused.",
    )
    GRACE_PERIOD = (
        "grace_period",
        Action.WAIT,
        "None: the delete waits for the end of its grace period, so that a mistake can be put right. "
        "`reconciler policy set --grace` changes that period, unless its table's `grace` in a model is longer.",
    )
    BRAKE_TRIPPED = (
        "brake_tripped",
        Action.WAIT,
        "More was deleted within an hour than the brake allows. Put right what was a mistake, then run "
        "`reconciler resume --approve`.",
    )
    ON_HOLD = (
        "on_hold",
        Action.WAIT,
        "A hold stops its cleanup. `reconciler hold list` shows the holds, and it goes on once that is released.",
    )
    AWAITING_APPROVAL = (
        "awaiting_approval",
        Action.WAIT,
        "A table was truncated. Once it has been reloaded, or is meant to stay empty, run "
        "`reconciler resume --approve`.",
    )
    NEEDS_REVIEW = (
        "needs_review",
        Action.WAIT,
        "The database shows a reference that the model has not answered. `reconciler doctor` names it, with the lines "
        "to add to the model. Then run `reconciler migrate --model FILE`.",
    )
    AWAITING_SCAN = (
        "awaiting_scan",
        Action.WAIT,
        "It waits for the next scan, for mentions or for references that the model lacks. If this lasts, look for "
        "`scan_failed` in the daemon's log.",
    )
    AWAITING_SURVEY = (
        "awaiting_survey",
        Action.WAIT,
        "None: thousands of live files have its file's name, and it goes on after the next survey of their links.",
    )
    OBJECT_TOO_YOUNG = (
        "object_too_young",
        Action.WAIT,
        "None: the object was written during its cleanup, or less than the model's `min_age` ago. "
        "It is checked again later.",
    )

    OBJECT_DENIED = (
        "object_denied",
        Action.RETRY,
        "The store lets us delete, but not this object. Repair the policy or its folder's permissions, then redrive.",
    )
    OBJECT_LEASED = (
        "object_leased",
        Action.RETRY,
        "Another program holds a lease on the blob. Have that released, or break it, then redrive.",
    )
    OBJECT_FAILED = (
        "object_failed",
        Action.RETRY,
        "The store works, but fails or does not confirm this object's delete. Check its logs, then redrive.",
    )
    ROW_REFERENCED = (
        "row_referenced",
        Action.RETRY,
        "A foreign key still points at a row, or at one of its children. `reconciler doctor` or, with a model, "
        "`reconciler model check` lists such keys. Remove those rows or give them a rule, then redrive.",
    )
    STATEMENT_FAILED = (
        "statement_failed",
        Action.RETRY,
        "PostgreSQL refused the cleanup; the daemon's log has the SQLSTATE. Look for a new trigger or "
        "constraint, then redrive.",
    )
    LEASE_EXPIRED = (
        "lease_expired",
        Action.RETRY,
        "Its worker died, froze or lost the database. Check restarts and memory limits; redrive if dead.",
    )
    INTERNAL_ERROR = (
        "internal_error",
        Action.RETRY,
        "A bug in reconciler. Report the exception class and location from the log, then redrive.",
    )
    OTHER = (
        "other",
        Action.RETRY,
        "Another program wrote this reason. Make sure the old outbox task no longer runs, then redrive.",
    )

    LOCATOR_TRAVERSAL = ("locator_traversal", Action.DEAD_LETTER, f"It has a `..` segment. {_ABANDON}")
    LOCATOR_OUTSIDE_ROOT = (
        "locator_outside_root",
        Action.DEAD_LETTER,
        f"Correct {_ROOT} and redrive, if that is wrong. Otherwise: {_ABANDON}",
    )
    LOCATOR_OUTSIDE_PREFIX = (
        "locator_outside_prefix",
        Action.DEAD_LETTER,
        f"Correct `RECONCILER_S3_PREFIX` or {_URL} and redrive, if that is wrong. Otherwise: {_ABANDON}",
    )
    LOCATOR_OTHER_BUCKET = (
        "locator_other_bucket",
        Action.DEAD_LETTER,
        f"Correct {_BUCKET} and redrive, if that is wrong. Otherwise: {_ABANDON}",
    )
    LOCATOR_OTHER_HOST = (
        "locator_other_host",
        Action.DEAD_LETTER,
        f"The URL names neither Amazon S3 nor the configured bucket's endpoint. {_ABANDON}",
    )
    LOCATOR_RELATIVE = (
        "locator_relative",
        Action.DEAD_LETTER,
        f"It is relative, and its rule has no `store`. Add one, run `migrate --model` and redrive. Or: {_ABANDON}",
    )
    LOCATOR_QUERY = ("locator_query", Action.DEAD_LETTER, f"It has a query string. {_ABANDON}")
    LOCATOR_IS_ROOT = (
        "locator_is_root",
        Action.DEAD_LETTER,
        "It names the root, the prefix or the volume's marker. Redrive with --abandon-unreachable.",
    )
    LOCATOR_MALFORMED = (
        "locator_malformed",
        Action.DEAD_LETTER,
        f"The locator or its key is too long, or has an empty or `.` segment. {_ABANDON}",
    )
    LOCATOR_AMBIGUOUS = (
        "locator_ambiguous",
        Action.DEAD_LETTER,
        "Several readings of the URL exist as keys. Remove the right one, then redrive with "
        "--abandon-unreachable; a plain redrive would delete the other.",
    )
    OBJECT_NOT_A_FILE = (
        "object_not_a_file",
        Action.DEAD_LETTER,
        f"It names a special file, a list, or a folder, which takes a rule with `under`. {_ABANDON}",
    )
    FOLDER_HAS_MOUNT = (
        "folder_has_mount",
        Action.DEAD_LETTER,
        "Another file system is mounted within the folder, and was not entered. Unmount it, run `reconciler "
        "adopt-volume --forget-mount` and redrive. Or redrive with --abandon-unreachable.",
    )
    OBJECT_BEHIND_LINK = (
        "object_behind_link",
        Action.DEAD_LETTER,
        f"Its path has a symbolic link. {_ABANDON}",
    )
    OBJECT_LOCKED = (
        "object_locked",
        Action.DEAD_LETTER,
        "Object Lock, an immutability policy or a legal hold protects it. Redrive once that ends, or now with "
        "--abandon-unreachable.",
    )
    OBJECT_MISSPELLED = (
        "object_misspelled",
        Action.DEAD_LETTER,
        "The object is absent, but one exists under another spelling of its name, such as another letter case, and "
        "no live row names that. Remove it if it should go and redrive, or redrive with --abandon-unreachable.",
    )
    COLLECTION_NAME_REFUSED = (
        "collection_name_refused",
        Action.DEAD_LETTER,
        "The rule gave a name that the store cannot have, or that of a collection which must not be dropped. Remove "
        "what should go yourself, then redrive with --abandon-unreachable.",
    )
    SHARING_UNKNOWN = (
        "sharing_unknown",
        Action.DEAD_LETTER,
        "Too many live rows have nearly the same locator to rule out that one names the object. Remove it yourself "
        "if it should go, then redrive with --abandon-unreachable.",
    )
    EVENT_MALFORMED = (
        "event_malformed",
        Action.DEAD_LETTER,
        "Its target_ref holds no valid id. Correct the row and redrive, or delete the row.",
    )
    ORGANIZATION_MISMATCH = (
        "organization_mismatch",
        Action.DEAD_LETTER,
        "The target belongs to another organization, and was not touched. Find what wrote the event or "
        "moved the KB; correct or delete the event's row.",
    )
    LIVE_DOCUMENT = (
        "live_document",
        Action.DEAD_LETTER,
        "A document entered the deleted KB past a guard. Move it out or set its status to delete_pending, "
        "then redrive.",
    )

    TARGET_NOT_HIDDEN = ("target_not_hidden", Action.CANCEL, "None: the target is live, and was left alone.")
    VERSION_IN_USE = (
        "version_in_use",
        Action.CANCEL,
        "None: the version is active or not superseded, and was left alone.",
    )
    UNDONE = ("undone", Action.CANCEL, "None: a manager undid the delete.")
    TARGET_MISSING = ("target_missing", Action.CONTINUE, "None: the target was already gone.")


# Only other settings, or another model, end these waits.
NOT_CONFIGURED = (Reason.VOLUME_NOT_CONFIGURED, Reason.S3_NOT_CONFIGURED, Reason.STORE_NOT_CONFIGURED)
