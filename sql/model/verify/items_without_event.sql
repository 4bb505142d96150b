SELECT count(*) FROM captured_items c
WHERE NOT EXISTS (SELECT FROM cleanup_events e WHERE e.id = c.event AND e.status <> 'cancelled')
