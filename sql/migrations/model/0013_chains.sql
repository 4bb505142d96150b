-- RuleRow explains these.
ALTER TABLE knowledge_lifecycle.model_rules
    ADD key_hash text, ADD link_keys text, ADD renders text, ADD owners text, ADD links text, ADD pairs jsonb, ADD turn integer;

-- A table's own grace period, and what stands for its columns among the lost references.
ALTER TABLE knowledge_lifecycle.model_tables ADD grace interval, ADD places text[];

ALTER TABLE knowledge_lifecycle.cleanup_events
    -- In a chain, how long the steps before this one have waited. It is noted only if its table has a grace period.
    ADD waited interval NOT NULL DEFAULT '0',
    -- When the last of the deleted links stops counting for which its rows had to wait.
    ADD links_end timestamptz;

-- Whether it is about a child of the item's rows.
ALTER TABLE knowledge_lifecycle.mention_questions ADD of_child boolean NOT NULL DEFAULT false;

-- One tie in a family: the row `node` must be gone before the row `holds` can go. A `role` is one of these:
--   root     a row that the item at `place` deletes. It holds nothing.
--   child    a row that `rule`, a rule of the other row, deletes
--   cascade  a row that PostgreSQL would delete with the other
--   key      any row whose foreign key refers to the other
--   keeper   any row that owns or links the other
-- The first three are the members, and only they have a `member_of`, which is their table. A member's `standing` says why
-- it must stay, and any other's what follows if it is no member. `question` is the key that a scan must look for.
CREATE TYPE knowledge_lifecycle.relative AS (
    place integer, node text, relation oid, tuple tid, holds text, role text, member_of text, rule text, standing text, question text);

-- What one transaction has done for the items of a rule. The first three have an entry for each item's place.
CREATE TYPE knowledge_lifecycle.deletion AS (
    deleted  integer[],
    -- How many of those rows are recorded in the proofs of their parents.
    ahead    integer[],
    -- The subjects of the rows, as the text of an array.
    subjects text[],
    -- The places of the items whose rows a trigger kept, and of the first item that may have more rows to delete.
    refused  integer[],
    first    integer,
    -- By its node, why a row stays although it is free itself.
    staying  jsonb);
