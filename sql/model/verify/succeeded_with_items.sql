SELECT count(*) FROM events e WHERE e.status = 'succeeded' AND EXISTS (SELECT FROM captured c WHERE c.event = e.id)
