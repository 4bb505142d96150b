SELECT count(*) FROM @events@ e
WHERE e.status = 'leased' AND e.event_type = ANY (event_types())
    AND coalesce(e.lease_expires_at, e.updated_at) < now() - interval '5 minutes'
