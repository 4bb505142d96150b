-- Whether the row `t` does not count as deleted, as SQL.
ALTER TABLE knowledge_lifecycle.model_tables ADD live text NOT NULL DEFAULT 'true';
-- Whether the rule deletes for the row `t` of its own table, as SQL.
ALTER TABLE knowledge_lifecycle.model_rules ADD applies text NOT NULL DEFAULT 'true';

-- An item that deletes nothing. It keeps what it names while it is held back, since its row may be restored. The cause is
-- 'not_owned' if the rule did not delete for that row, and 'edited' if a later edit of the rule has stopped the delete.
ALTER TABLE knowledge_lifecycle.captured_items ADD only_keeps text;

-- The id of the rule that now deletes for the item `c`, or NULL, as SQL. Without it, the successor deletes for every item.
ALTER TABLE knowledge_lifecycle.model_edits ADD deleter text;

-- What a capture reads in place of a column that has been dropped.
CREATE DOMAIN knowledge_lifecycle.gone_column AS text;
