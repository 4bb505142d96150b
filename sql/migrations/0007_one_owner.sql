-- One row. A copy of the database inherits `id`, which names the markers in the stores.
CREATE TABLE knowledge_lifecycle.installation (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id         uuid NOT NULL,
    -- The database_identity() of the original. NULL while there is nothing to protect, so that a template can be copied.
    original   text,
    -- When this database last took a store that was not its own.
    adopted_at timestamptz
);

-- Every token that may have been written to a marker. None is ever removed.
CREATE TABLE knowledge_lifecycle.marker_tokens (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    random uuid NOT NULL DEFAULT gen_random_uuid(),
    at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    run    bigint NOT NULL
);

-- What the last look at each store's marker found.
CREATE TABLE knowledge_lifecycle.store_owners (
    name     text PRIMARY KEY,
    -- A hash of where the store is.
    address  text NOT NULL,
    -- The id in its marker, or NULL if it has none.
    store    text,
    -- The database_identity() for which the store was ours, or NULL if it was another database's.
    owner    text,
    -- The database_run() that looked.
    run      bigint NOT NULL
);

INSERT INTO knowledge_lifecycle.installation (id, original)
SELECT
    -- A copy that was made before this migration runs it too, and must not pass for an independent installation. So an
    -- upgrade derives the id from the moment of an earlier migration, which the two have in common.
    CASE WHEN s.ready_version = 0 THEN gen_random_uuid()
        ELSE (SELECT md5(extract(epoch FROM p.since)::text)::uuid FROM knowledge_lifecycle.cleanup_proof_period p) END,
    -- Functions are installed after the migrations, so this repeats database_identity().
    (SELECT concat_ws('/', c.system_identifier, d.oid, 'knowledge_lifecycle.installation'::regclass::oid)
     FROM pg_control_system() c, pg_database d
     WHERE d.datname = current_database() AND (s.ready_version > 0 OR EXISTS (
         SELECT FROM pg_class t JOIN pg_namespace n ON n.oid = t.relnamespace
         WHERE CASE WHEN t.relkind = 'r' AND n.nspname !~ '^(pg_|information_schema$|knowledge_lifecycle$)'
             THEN pg_relation_size(t.oid) > 0 END)))
FROM knowledge_lifecycle.schema_version s;
