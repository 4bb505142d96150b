-- ==== What was kept

-- `values_of` gives the values by which the rule finds the row `t`. `by_key` and `by_tenant` give those that it renders
-- from that text alone, as $1, and are NULL if it reads anything else.
ALTER TABLE knowledge_lifecycle.model_rules ADD values_of text, ADD by_key text, ADD by_tenant text;

-- `migrate` then replaces the tenants in stored proofs by their hashes.
UPDATE knowledge_lifecycle.declared_model SET carried_over = NULL;

-- Statistics would keep samples of the application's values for good. Giving a column its own type again discards those
-- that it has, and `migrate` builds the index anew.
DROP INDEX IF EXISTS knowledge_lifecycle.ix_reconciler_outbox_lane;
DO $$
DECLARE
    c record;
BEGIN
    FOR c IN
        SELECT a.attrelid::regclass AS relation, a.attname, format_type(a.atttypid, a.atttypmod) AS type, a.attcollation::regcollation
        FROM unnest(ARRAY[
            'captured_items.rendered', 'cleanup_brakes.organization', 'cleanup_events.organization_id',
            'cleanup_history.organization', 'cleanup_holds.tenant', 'cleanup_pauses.organization', 'cleanup_proofs.organization',
            'derived_removals.rendered', 'lost_references.tenant', 'lost_references.text', 'mention_questions.key',
            'remembered.key', 'remembered.rendered', 'remembered.tenant']) name
        JOIN pg_attribute a ON a.attrelid = ('knowledge_lifecycle.' || split_part(name, '.', 1))::regclass
            AND a.attname = split_part(name, '.', 2)
    LOOP
        EXECUTE format('ALTER TABLE %1$s ALTER %2$I TYPE %3$s COLLATE %4$s, ALTER %2$I SET STATISTICS 0',
            c.relation, c.attname, c.type, c.attcollation);
    END LOOP;
END $$;
ALTER TABLE knowledge_lifecycle.captured_items ALTER fields SET STATISTICS 0;

-- ==== What the stores have shown

-- Whether the objects of a `files` rule need not exist.
ALTER TABLE knowledge_lifecycle.model_rules ADD optional boolean;

-- An object of this rule has been seen in this store, which is known by a hash of its address.
CREATE TABLE knowledge_lifecycle.seen_rules (
    rule  text NOT NULL,
    store uuid NOT NULL,
    PRIMARY KEY (rule, store)
);

-- The objects whose records of proof say `never_seen`, each with the rule and the store that must be seen together.
CREATE TABLE knowledge_lifecycle.unseen_objects (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    rule    text NOT NULL,
    store   uuid NOT NULL,
    event   uuid NOT NULL,
    subject uuid,
    object  uuid
);
CREATE INDEX ON knowledge_lifecycle.unseen_objects (rule, store);

-- ==== Gaps in capture

-- The last look at each table that has rules, and at its partitions and children. `source` is the table's identity.
CREATE TABLE knowledge_lifecycle.watched_relations (
    source    text NOT NULL,
    is_root   boolean NOT NULL,
    name      text NOT NULL,
    -- NULL while the table is missing.
    relation  oid,
    epoch     text NOT NULL,
    -- The versions of the triggers that capture it, or NULL if they do not all fire.
    triggers  jsonb,
    -- The version of its row in pg_inherits.
    attached  text,
    -- While no trigger would see a TRUNCATE: its file, and whether it may have had another since it was attached.
    filenode  oid,
    rewritten boolean,
    PRIMARY KEY (source, is_root, name)
);
-- A trigger that the upgrade finds disabled is a gap too.
INSERT INTO knowledge_lifecycle.watched_relations (source, is_root, name, relation, epoch, triggers)
SELECT coalesce(identity, name), true, name, relation, '', '{}' FROM knowledge_lifecycle.model_tables WHERE declared;

-- A sweep that finds nothing deletes a gap. One that a person accepted stays, for proofs to print.
CREATE TABLE knowledge_lifecycle.capture_gaps (
    id          uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    source      text NOT NULL,
    name        text NOT NULL,
    kind        text NOT NULL,
    first_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    last_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    accepted_at timestamptz,
    accepted_by text
);
