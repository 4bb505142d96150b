-- What the application did and what must follow from it, written in the application's own transactions.
-- The ledger names every object. In the schema of an extension, that does not count as a reference.
CREATE EXTENSION citext SCHEMA drill;

CREATE TABLE drill.files (
    id text PRIMARY KEY, tenant text NOT NULL,
    -- How many chunks were ever written for it, and how many of those must stay while it lives.
    chunks integer NOT NULL, needed integer NOT NULL,
    -- It is 'live', or 'deleted' by the application, or 'unlinked' and so left for the cleanup to delete.
    fate text NOT NULL DEFAULT 'live',
    at timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON drill.files (at);

-- One for each time that a row named an object. `released_by` is the scene in which it ceased to.
CREATE TABLE drill.names (
    file text NOT NULL, tenant text NOT NULL, object text NOT NULL, released_by text, at timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON drill.names (at);
CREATE INDEX ON drill.names USING hash (object);
CREATE INDEX ON drill.names (file);

-- One for each object or row that a row of media.py owns or keeps, be it down a chain. `kind` is that row's table.
CREATE TABLE drill.owned (
    kind text NOT NULL, tenant text NOT NULL, owner text NOT NULL, thing text NOT NULL, is_row boolean NOT NULL,
    released boolean NOT NULL DEFAULT false, undeleted boolean NOT NULL DEFAULT false, at timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON drill.owned (at);
CREATE INDEX ON drill.owned (owner);
CREATE INDEX ON drill.owned USING hash (thing);

-- One for each record or, with an empty `id`, collection that a row of papers.py owns. What a late ingestion wrote `may_stay`.
CREATE TABLE drill.vectors (
    kind text NOT NULL, tenant text NOT NULL, owner text NOT NULL, collection text NOT NULL, id text NOT NULL,
    released boolean NOT NULL, may_stay boolean NOT NULL, at timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON drill.vectors (at);
CREATE INDEX ON drill.vectors (owner);
CREATE INDEX ON drill.vectors (collection, id);
-- What is in Chroma at the end.
CREATE TABLE drill.stored_vectors (collection text NOT NULL, id text NOT NULL);

-- For the writer's deletes. A B-tree would take the place of the index that the model has made.
CREATE INDEX ON public.link USING hash (file_id);

-- Files whose last mention is to go in a later cycle.
CREATE TABLE drill.fading (files text[] NOT NULL, cycle integer NOT NULL);

-- For a trigger that takes longer for a few chunks than a set of rows is given, but does end.
CREATE FUNCTION drill.dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(2.5); RETURN OLD; END $$;
