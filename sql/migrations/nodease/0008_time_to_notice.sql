UPDATE knowledge_lifecycle.cleanup_policy SET grace = '5 minutes', derived = '5 minutes'
WHERE grace = '0' AND NOT EXISTS (
    SELECT FROM knowledge_lifecycle.cleanup_history h WHERE h.action = 'policy.set' AND h.details ? 'grace_seconds');

DROP ROUTINE IF EXISTS
    knowledge_lifecycle.work, knowledge_lifecycle.work_step, knowledge_lifecycle.released_step,
    knowledge_lifecycle.place_hold(uuid, uuid, uuid, text), knowledge_lifecycle.release_hold(uuid, uuid, uuid, text);
