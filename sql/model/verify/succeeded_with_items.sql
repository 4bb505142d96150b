SELECT count(*) FROM cleanup_events e WHERE e.status = 'succeeded' AND EXISTS (SELECT FROM captured_items c WHERE c.event = e.id)
