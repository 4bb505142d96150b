-- What an item's outcome alone cannot say, until the item is done. note_progress() explains the columns.
CREATE TABLE knowledge_lifecycle.item_progress (
    event        uuid NOT NULL,
    item         text NOT NULL,
    began        float8,
    deleted      bigint NOT NULL,
    version_kept bigint NOT NULL,
    kept         bigint NOT NULL,
    keepers      uuid[],
    PRIMARY KEY (event, item)
);

-- Where there are prefixes, the locator keys of whatever may be keeping an object. Empty if they are too many.
ALTER TABLE knowledge_lifecycle.remembered ADD COLUMN kept_by uuid[];
