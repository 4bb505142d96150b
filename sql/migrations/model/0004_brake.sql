-- Approved rows no longer count towards the brake.
ALTER TABLE knowledge_lifecycle.cleanup_events ADD approved boolean NOT NULL DEFAULT false;
CREATE INDEX ON knowledge_lifecycle.cleanup_events (organization_id, created_at) WHERE NOT approved AND cause <> 'chain';
