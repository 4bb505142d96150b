-- The hash that stands for the item's row. It has no index, to spare the application's deletes the cost.
ALTER TABLE knowledge_lifecycle.captured_items ADD subject uuid;

-- False if its rows are still there, and have only let go of a value.
ALTER TABLE knowledge_lifecycle.cleanup_events ADD erases boolean NOT NULL DEFAULT false;

-- `key` is the table's primary key, if proofs can find a row by it. The other two are SQL about its row `t`: all that
-- its rules render, and whether it belongs to the tenant $1.
ALTER TABLE knowledge_lifecycle.model_tables ADD key name, ADD rendered text, ADD of_tenant text;

-- The subjects of the rows that an item has deleted or had to leave.
ALTER TYPE knowledge_lifecycle.item_result ADD ATTRIBUTE children uuid[];
