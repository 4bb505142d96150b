-- The predicates below are the bodies of is_queued(), is_in_lane() and is_receipt(). IS TRUE makes each
-- opaque to the planner, so a query can use only the index meant for it, however stale the statistics.

CREATE INDEX CONCURRENTLY ix_reconciler_outbox_due
    ON @events@
        (event_type, (safe_metadata ? 'claim_alone'), coalesce(next_retry_at, created_at))
    WHERE (status IN ('pending', 'retry_scheduled')
        AND event_type IN (@event_types@)
    ) IS TRUE;

CREATE INDEX CONCURRENTLY ix_reconciler_outbox_lane
    ON @events@
        (((organization_id::text || event_type) COLLATE "C"), coalesce(next_retry_at, created_at))
    WHERE (status IN ('pending', 'retry_scheduled') AND NOT safe_metadata ? 'claim_alone'
        AND event_type IN (@event_types@)
    ) IS TRUE;

CREATE INDEX CONCURRENTLY ix_reconciler_outbox_receipts
    ON @events@ (event_type, status, updated_at)
    WHERE (status IN ('succeeded', 'cancelled')
        AND event_type IN (@event_types@)
    ) IS TRUE;
