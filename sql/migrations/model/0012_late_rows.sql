-- The derived items of a chain, from their first run until a grace period has passed.
CREATE TABLE knowledge_lifecycle.second_runs (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    since    timestamptz NOT NULL DEFAULT now(),
    subject  uuid,
    rule     text NOT NULL,
    rendered text[] NOT NULL,
    tenant   text NOT NULL
);
CREATE INDEX ON knowledge_lifecycle.second_runs (since);
ALTER TABLE knowledge_lifecycle.second_runs ALTER rendered SET STATISTICS 0, ALTER tenant SET STATISTICS 0;

-- How many remembered entries a change of the model has dropped, until `migrate` has said so.
ALTER TABLE knowledge_lifecycle.declared_model ADD forgotten bigint NOT NULL DEFAULT 0;
