-- What the triggers append in the application's transactions: one page of the rows that a statement deleted or changed.
-- It has no index, so that they pay for none. The daemon takes each capture in, and turns it into events and items.
CREATE TABLE knowledge_lifecycle.captures (
    at          timestamptz NOT NULL DEFAULT clock_timestamp(),
    statement   uuid NOT NULL,
    -- For a row that was captured by itself, a hash by which its statement's own capture can replace it.
    provisional uuid,
    page        integer NOT NULL,
    rows        integer NOT NULL,
    -- False if the rows were updated.
    erases      boolean NOT NULL,
    -- The table's identity.
    source      text NOT NULL,
    cause       text NOT NULL,
    actor       text NOT NULL DEFAULT session_user,
    -- `cells` has a list of texts for each of the `fields`. After an update, the lists of the new values follow.
    fields      text[] NOT NULL,
    cells       text[] NOT NULL
);
ALTER TABLE knowledge_lifecycle.captures REPLICA IDENTITY FULL, ALTER cells SET STORAGE EXTERNAL, ALTER cells SET STATISTICS 0;

ALTER TABLE knowledge_lifecycle.cleanup_events DROP provisional;

-- `intake` has the fields that a table's rules read, and the queries that render captures of them.
ALTER TABLE knowledge_lifecycle.model_tables ADD intake jsonb;

-- `outcome` is what a proof says of an item that is done.
ALTER TYPE knowledge_lifecycle.item_result ADD ATTRIBUTE outcome text;
