"""Breaks each guarantee in a copy of the code, and requires its test to fail: python -m mutations [NAME...]"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

FUNCTIONS = "sql/functions"

# name: (file below reconciler/, text, its replacement, the test that must notice)
MUTATIONS = {
    "1-audit-failure-swallowed": (
        f"{FUNCTIONS}/host/audit.sql",
        "END $$;",
        "EXCEPTION WHEN OTHERS THEN NULL; END $$;",
        "test_if_any_write_fails_none_commits",
    ),
    "2-purge-without-a-committed-delete": (
        f"{FUNCTIONS}/host/targets.sql",
        "WHEN d.status <> 'delete_pending' THEN",
        "WHEN false THEN",
        "test_an_event_never_removes_what_is_live",
    ),
    "3-kb-delete-leaves-documents": (
        f"{FUNCTIONS}/host/hide.sql",
        "WHERE knowledge_base_id = p_kb AND status <> 'delete_pending'",
        "WHERE false",
        "test_a_deleted_kb_hides_its_unversioned_chunks_too",
    ),
    "4-no-document-guard": (
        "sql/nodease/functions/lifecycle/guards.sql",
        "IF OLD.status <> 'delete_pending'",
        "IF true",
        "test_no_writer_can_revive_move_or_drop",
    ),
    "4-weak-kb-lock": (
        f"{FUNCTIONS}/lifecycle/locks.sql",
        "p_kb FOR UPDATE",
        "p_kb FOR NO KEY UPDATE",
        "test_a_document_uncommitted_before_the_kb_delete",
    ),
    "5-transaction-left-open": (
        "database/pool.py",
        "        try:\n            return json.loads(",
        """        try:
            if step == "prepare":
                await (await self._pool.acquire()).execute("BEGIN; SELECT FROM documents FOR KEY SHARE")
            return json.loads(""",
        "test_no_transaction_or_lock_is_held",
    ),
    "6-sharers-ignored": (
        "cleanup/objects.py",
        "unshared -= shared",
        "pass",
        "test_a_shared_object_goes_only_with_its_last_document",
    ),
    "6-organization-not-checked": (
        f"{FUNCTIONS}/host/targets.sql",
        "THEN 'organization_mismatch'",
        "THEN 'ready'",
        "test_an_event_never_removes_what_is_live",
    ),
    "7-fence-ignored": (
        f"{FUNCTIONS}/queue/predicates.sql",
        " AND e.fencing_token = p_fence",
        "",
        "test_a_stale_owner_changes_no_row",
    ),
    "7-completion-not-rechecked": (
        f"{FUNCTIONS}/queue/receipts.sql",
        "IF v_held <> cardinality(p_gone || p_going)",
        "IF false",
        "test_a_lease_lost_during_the_completion",
    ),
    "7-deadline-ignored": (
        "cleanup/lease.py",
        "return time.monotonic() < self.until",
        "return True",
        "test_a_frozen_owner_that_wakes",
    ),
    "7-model-expiry-ignored": (
        f"{FUNCTIONS}/queue/predicates.sql",
        "AND e.lease_expires_at > clock_timestamp()",
        "",
        "test_the_guarantees_hold_after_every_step",
    ),
    "8-suspects-share-batches": (
        f"{FUNCTIONS}/queue/recover.sql",
        """'{"claim_alone": true}'""",
        "'{}'",
        "test_an_event_that_kills_its_worker",
    ),
    "9-any-bucket-is-trusted": (
        "reconciler/storage/s3/trust.py",
        "return self._known",
        "return True",
        "test_bare_keys_wait_in_a_wrong_bucket",
    ),
    "9-unconfirmed-key-counts": (
        "storage/s3_deletes.py",
        "key_errors.get(entry.key) or S3Error()",
        "Outcome.DELETED",
        "test_one_bad_key_in_a_kb_of_thousands",
    ),
    "9-missing-mount-counts": (
        "storage/local/volume.py",
        "return Reason.VOLUME_NOT_TRUSTED",
        "return None",
        "test_a_missing_mount_is_not_taken_for_missing_files",
    ),
    "10-parents-before-children": (
        f"{FUNCTIONS}/host/chunks.sql",
        "FOR generation IN 1..8",
        "FOR generation IN 1..0",
        "test_linked_chunks_go_in_bounded_transactions",
    ),
    "10-history-in-one-transaction": (
        f"{FUNCTIONS}/host/rows.sql",
        "v_left integer := p_limit",
        "v_left integer := 1e9",
        "test_a_long_history_is_detached",
    ),
    "11-oldest-first-only": (
        f"{FUNCTIONS}/queue/claim.sql",
        "IF v_any_due AND NOT p_alone",
        "IF false",
        "test_a_backlog_starves_no_other",
    ),
    "12-any-organization-redrives": (
        f"{FUNCTIONS}/lifecycle/redrive.sql",
        " AND e.organization_id = organization_id",
        "",
        "test_only_an_active_manager_of_its_organization",
    ),
    "13-receipts-go-early": (
        f"{FUNCTIONS}/queue/retain.sql",
        "24 * p_days",
        "23 * p_days",
        "test_receipts_stay_30_days",
    ),
    "14-database-error-text-escapes": (
        f"{FUNCTIONS}/worker/work.sql",
        "RETURN json_build_object('sqlstate', SQLSTATE)",
        "RAISE",
        "test_no_failure_path_leaks",
    ),
    "14-exception-text-logged": (
        "telemetry/logs.py",
        "type(error).__name__",
        "repr(error)",
        "test_no_crash_leaks",
    ),
    "drill-no-fence": (
        f"{FUNCTIONS}/queue/predicates.sql",
        "SELECT (e.status = 'leased' AND",
        "SELECT (true OR",
        "test_a_short_drill",
    ),
    "drill-rows-before-objects": (
        "cleanup/objects.py",
        "                await gate.store.delete(",
        """                rows = [(d.round.id, d.row.id, d.row.locator_hash, "deleted")
                        for found in unshared for d in named[found]]
                await queue.complete(lease.fence, events, [], rows, 1000)
                await gate.store.delete(""",
        "test_a_short_drill",
    ),
}


def caught(file, text, replacement, test):
    """Returns the test's complaint, if it has one."""
    with tempfile.TemporaryDirectory() as copy:
        for folder in ("reconciler", "tests", "deploy", "docs"):
            shutil.copytree(folder, Path(copy, folder), ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy("pyproject.toml", copy)
        path = Path(copy, "reconciler", file)
        source = path.read_text()
        if text not in source:
            sys.exit(f"{file} no longer holds the text to replace")
        path.write_text(source.replace(text, replacement, 1))
        command = [sys.executable, "-m", "pytest", "-qx", "--tb=line", "--show-capture=no", "-k", test]
        wide = os.environ | {"COLUMNS": "220"}
        output = subprocess.run(command, cwd=copy, env=wide, capture_output=True, text=True).stdout
    # An error in a fixture would mean that the mutation broke more than the guarantee.
    return next((line.partition(" - ")[2] or line for line in output.splitlines() if line.startswith("FAILED")), None)


if __name__ == "__main__":
    missed = False
    for name, mutation in MUTATIONS.items():
        if not sys.argv[1:] or any(name.startswith(wanted) for wanted in sys.argv[1:]):
            noticed = caught(*mutation)
            missed |= not noticed
            print(f"{'caught' if noticed else 'MISSED'}  {name}  {noticed or ''}", flush=True)
    sys.exit(missed)
