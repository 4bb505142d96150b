-- One row. `journal` is the id of the journal in use, or NULL. The rest is what the last comparison with it found.
CREATE TABLE knowledge_lifecycle.cleanup_journal (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    journal     uuid,
    -- The next comparison starts at this segment. A restore takes it back too, so what was lost comes after it.
    checked     text COLLATE "C" NOT NULL DEFAULT '',
    -- The newest segment that was ever listed. A journal without it is not the whole journal.
    newest      text COLLATE "C" NOT NULL DEFAULT '',
    -- How many segments this database does not know.
    lost        bigint NOT NULL DEFAULT 0,
    fault       text,
    incarnation text
);
INSERT INTO knowledge_lifecycle.cleanup_journal DEFAULT VALUES;

-- 1 while a journal is in use. Unlike a row, a sequence is also seen by a transaction whose snapshot is older.
CREATE SEQUENCE knowledge_lifecycle.cleanup_journal_switch MINVALUE 0;

-- What has not been written to the journal yet. `event` is set for a delete.
CREATE TABLE knowledge_lifecycle.cleanup_journal_entries (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    organization_id uuid,
    event           uuid,
    line            text NOT NULL
);
CREATE INDEX ON knowledge_lifecycle.cleanup_journal_entries (event);

-- Each segment has its `entries` until it is written, and from then on its `size` in bytes. One with neither is from
-- before a `policy set --no-journal`, and may be absent.
CREATE TABLE knowledge_lifecycle.cleanup_journal_segments (
    name    text COLLATE "C" PRIMARY KEY,
    entries bigint[],
    size    integer
);
ALTER TABLE knowledge_lifecycle.cleanup_journal_segments ALTER entries SET STORAGE EXTERNAL;
CREATE INDEX ON knowledge_lifecycle.cleanup_journal_segments (name) WHERE entries IS NOT NULL;
