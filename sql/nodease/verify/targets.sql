-- Put in front of each check.
WITH events AS NOT MATERIALIZED (
    SELECT e.id, e.event_type, e.status, e.created_at, e.updated_at, as_uuid(target_of(e)) AS target
    FROM public.knowledge_ingestion_outbox e
    WHERE e.event_type = ANY (event_types()) AND NOT is_recheck(e)
        AND (e.status, e.safe_reason_code) IS DISTINCT FROM ('cancelled', 'undone')
), open_events AS NOT MATERIALIZED (
    SELECT * FROM events WHERE status IN ('pending', 'leased', 'retry_scheduled', 'dead_lettered')
)
