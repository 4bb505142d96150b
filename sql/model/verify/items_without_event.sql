SELECT count(*) FROM captured c
WHERE NOT EXISTS (SELECT FROM events e WHERE e.id = c.event AND e.status <> 'cancelled')
