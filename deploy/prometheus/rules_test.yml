# promtool test rules rules_test.yml
rule_files: [rules.yml]
tests:
  - name: two replicas that report the same dead letters give one alert
    interval: 1m
    input_series:
      - {series: 'reconciler_dead_events{pod="a",reason="object_denied"}', values: 0x10 3x20}
      - {series: 'reconciler_dead_events{pod="b",reason="object_denied"}', values: 0x10 3x20}
      - {series: 'reconciler_dead_events{pod="a",reason="other"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: ReconcilerDeadLetters}
      - eval_time: 17m
        alertname: ReconcilerDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, reason: object_denied}
            exp_annotations:
              summary: "3 cleanups have given up: object_denied"
              runbook_url: docs/guides/alerts.md#there-are-dead-letters
  - name: a backlog alerts once it has been old for a while
    interval: 1m
    input_series:
      - {series: 'reconciler_oldest_due_age_seconds', values: 0+60x40}
    alert_rule_test:
      - {eval_time: 24m, alertname: ReconcilerBacklogAgeing}
      - eval_time: 27m
        alertname: ReconcilerBacklogAgeing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A cleanup has been due for over 15 minutes"
              runbook_url: docs/guides/alerts.md#the-backlog-is-ageing
  - name: waits without limit alert and retries that will end do not
    interval: 1m
    input_series:
      - {series: 'reconciler_waiting_events{reason="row_busy"}', values: 1x40}
      - {series: 'reconciler_waiting_events{reason="object_failed"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 29m, alertname: ReconcilerEventsWaiting}
      - eval_time: 31m
        alertname: ReconcilerEventsWaiting
        exp_alerts:
          - exp_labels: {severity: warning, reason: row_busy}
            exp_annotations:
              summary: "Cleanups have been waiting for 30 minutes: row_busy"
              runbook_url: docs/guides/alerts.md#events-keep-waiting
  - name: a short pause is quiet and a long one alerts
    interval: 1m
    input_series:
      - {series: 'reconciler_store_paused{store="s3"}', values: 1x5 0x5 1x20}
      - {series: 'reconciler_store_paused{store="local"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: ReconcilerStorePaused}
      - eval_time: 25m
        alertname: ReconcilerStorePaused
        exp_alerts:
          - exp_labels: {severity: critical, store: s3}
            exp_annotations:
              summary: "The s3 store is paused, so its objects are not being deleted"
              runbook_url: docs/guides/alerts.md#a-store-is-paused
  - name: one stale replica is enough
    interval: 1m
    input_series:
      - {series: 'reconciler_snapshot_age_seconds{pod="a"}', values: 0+60x20}
      - {series: 'reconciler_snapshot_age_seconds{pod="b"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: ReconcilerSnapshotStale}
      - eval_time: 12m
        alertname: ReconcilerSnapshotStale
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A replica cannot read the queue, so the other alerts may be blind"
              runbook_url: docs/guides/alerts.md#the-snapshot-is-stale
  - name: the last replica disappears
    interval: 1m
    input_series:
      - {series: 'reconciler_snapshot_age_seconds', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 14m, alertname: ReconcilerNoReplica}
      - eval_time: 18m
        alertname: ReconcilerNoReplica
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No replica is being scraped"
              runbook_url: docs/guides/alerts.md#no-replica-is-running
  - name: the safety net alerts, and a grace period or a hold does not
    interval: 1m
    input_series:
      - {series: 'reconciler_brakes_tripped', values: 0x5 1x90}
      - {series: 'reconciler_oldest_pause_age_seconds', values: 0+60x90}
      - {series: 'reconciler_waiting_events{reason="awaiting_approval"}', values: 1x90}
      - {series: 'reconciler_waiting_events{reason="grace_period"}', values: 5000x90}
      - {series: 'reconciler_waiting_events{reason="on_hold"}', values: 5000x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: ReconcilerBrakeTripped}
      - {eval_time: 59m, alertname: ReconcilerLongPause}
      - {eval_time: 80m, alertname: ReconcilerEventsWaiting}
      - eval_time: 7m
        alertname: ReconcilerBrakeTripped
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "More was deleted within an hour than the brake allows, and its cleanup has stopped"
              runbook_url: docs/guides/mistaken-delete.md#the-brake-has-tripped
      - eval_time: 62m
        alertname: ReconcilerLongPause
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Cleanup has been paused for over an hour"
              runbook_url: docs/guides/mistaken-delete.md#let-cleanup-go-on
      - eval_time: 32m
        alertname: ReconcilerTruncateAwaitsApproval
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A table was truncated, and its cleanup waits for approval"
              runbook_url: docs/guides/mistaken-delete.md#a-table-was-truncated
  - interval: 1m
    input_series:
      - {series: 'reconciler_journal_stopped{reason="behind", instance="a"}', values: 0x5 1x10}
      - {series: 'reconciler_journal_stopped{reason="behind", instance="b"}', values: 0x15}
      - {series: 'reconciler_journal_stopped{reason="unavailable", instance="a"}', values: 0 1 0x13}
    alert_rule_test:
      - {eval_time: 3m, alertname: ReconcilerJournalStopped}
      - eval_time: 9m
        alertname: ReconcilerJournalStopped
        exp_alerts:
          - exp_labels: {severity: critical, reason: behind}
            exp_annotations:
              summary: "The journal has stopped cleanup: behind"
              runbook_url: docs/nodease/operations.md#the-journal-has-stopped-cleanup
  - name: the loss of a store alerts although no event waits
    interval: 1m
    input_series:
      - {series: 'reconciler_store_not_ours{store="s3"}', values: 0x5 1x10}
      - {series: 'reconciler_store_not_ours{store="local"}', values: 0x15}
    alert_rule_test:
      - {eval_time: 5m, alertname: ReconcilerStoreNotOurs}
      - eval_time: 7m
        alertname: ReconcilerStoreNotOurs
        exp_alerts:
          - exp_labels: {severity: critical, store: s3}
            exp_annotations:
              summary: "The s3 store belongs to another database"
              runbook_url: docs/guides/alerts.md#a-store-is-not-ours
  - name: evidence alerts while its deletes are still in their grace period
    interval: 1m
    input_series:
      - {series: reconciler_rules_in_review, values: 0x5 1x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: ReconcilerNeedsReview}
      - eval_time: 7m
        alertname: ReconcilerNeedsReview
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The database shows a reference that the model lacks, and its rules have stopped
              runbook_url: docs/guides/alerts.md#a-rule-needs-review
  - name: two installations have their own alerts, and one does not stand in for the other
    interval: 1m
    input_series:
      - {series: 'reconciler_brakes_tripped{namespace="a",job="reconciler"}', values: 1x20}
      - {series: 'reconciler_brakes_tripped{namespace="b",job="reconciler"}', values: 0x20}
      - {series: 'reconciler_snapshot_age_seconds{namespace="a",job="reconciler"}', values: 1x20}
      - {series: 'reconciler_snapshot_age_seconds{namespace="b",job="reconciler"}', values: 1x5 stale}
    alert_rule_test:
      - eval_time: 15m
        alertname: ReconcilerBrakeTripped
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, job: reconciler}
            exp_annotations:
              summary: "More was deleted within an hour than the brake allows, and its cleanup has stopped"
              runbook_url: docs/guides/mistaken-delete.md#the-brake-has-tripped
      - eval_time: 15m
        alertname: ReconcilerNoReplica
        exp_alerts:
          - exp_labels: {severity: critical, namespace: b, job: reconciler}
            exp_annotations:
              summary: "No replica is being scraped"
              runbook_url: docs/guides/alerts.md#no-replica-is-running
