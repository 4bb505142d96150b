# The spec is deploy/prometheus/rules.yml; a test keeps them equal.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: reconciler
spec:
  groups:
    - name: reconciler
      rules:
        - alert: ReconcilerDeadLetters
          expr: max by (namespace, job, reason) (reconciler_dead_events) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} cleanups have given up: {{ $labels.reason }}"
            runbook_url: docs/guides/alerts.md#there-are-dead-letters
        - alert: ReconcilerBacklogAgeing
          expr: max by (namespace, job) (reconciler_oldest_due_age_seconds) > 900
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A cleanup has been due for over 15 minutes
            runbook_url: docs/guides/alerts.md#the-backlog-is-ageing
        - alert: ReconcilerEventsWaiting
          expr: max by (namespace, job, reason) (reconciler_waiting_events{reason=~"row_busy|row_slow|database_fault|awaiting_scan|store_(slow|unavailable|denied|not_configured|not_trusted)|filter_refused|marker_unreadable|s3_.*|volume_.*"}) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "Cleanups have been waiting for 30 minutes: {{ $labels.reason }}"
            runbook_url: docs/guides/alerts.md#events-keep-waiting
        - alert: ReconcilerStorePaused
          expr: max by (namespace, job, store) (reconciler_store_paused) == 1
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: "The {{ $labels.store }} store is paused, so its objects are not being deleted"
            runbook_url: docs/guides/alerts.md#a-store-is-paused
        - alert: ReconcilerBrakeTripped
          expr: max by (namespace, job) (reconciler_brakes_tripped) > 0
          labels: {severity: critical}
          annotations:
            summary: More was deleted within an hour than the brake allows, and its cleanup has stopped
            runbook_url: docs/guides/mistaken-delete.md#the-brake-has-tripped
        - alert: ReconcilerLongPause
          expr: max by (namespace, job) (reconciler_oldest_pause_age_seconds) > 3600
          labels: {severity: warning}
          annotations:
            summary: Cleanup has been paused for over an hour
            runbook_url: docs/guides/mistaken-delete.md#let-cleanup-go-on
        - alert: ReconcilerTruncateAwaitsApproval
          expr: max by (namespace, job) (reconciler_waiting_events{reason="awaiting_approval"}) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: A table was truncated, and its cleanup waits for approval
            runbook_url: docs/guides/mistaken-delete.md#a-table-was-truncated
        - alert: ReconcilerNeedsReview
          expr: max by (namespace, job) (reconciler_rules_in_review) > 0 or max by (namespace, job) (reconciler_waiting_events{reason="needs_review"}) > 0
          labels: {severity: warning}
          annotations:
            summary: The database shows a reference that the model lacks, and its rules have stopped
            runbook_url: docs/guides/alerts.md#a-rule-needs-review
        - alert: ReconcilerJournalStopped
          expr: max by (namespace, job, reason) (reconciler_journal_stopped) == 1
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "The journal has stopped cleanup: {{ $labels.reason }}"
            runbook_url: docs/nodease/operations.md#the-journal-has-stopped-cleanup
        - alert: ReconcilerStoreNotOurs
          expr: max by (namespace, job, store) (reconciler_store_not_ours) == 1
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "The {{ $labels.store }} store belongs to another database"
            runbook_url: docs/guides/alerts.md#a-store-is-not-ours
        - alert: ReconcilerSnapshotStale
          expr: max by (namespace, job) (reconciler_snapshot_age_seconds) > 300
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: A replica cannot read the queue, so the other alerts may be blind
            runbook_url: docs/guides/alerts.md#the-snapshot-is-stale
        - alert: ReconcilerNoReplica
          expr: >-
            max by (namespace, job) (max_over_time(reconciler_snapshot_age_seconds[1d]))
            unless max by (namespace, job) (reconciler_snapshot_age_seconds)
            or absent_over_time(reconciler_snapshot_age_seconds[1d])
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica is being scraped
            runbook_url: docs/guides/alerts.md#no-replica-is-running
