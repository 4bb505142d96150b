-- One row. A `brake` of NULL is off.
CREATE TABLE knowledge_lifecycle.cleanup_policy (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    grace    interval NOT NULL DEFAULT '0' CHECK (grace >= '0'),
    brake    bigint CHECK (brake >= 0)
);
INSERT INTO knowledge_lifecycle.cleanup_policy DEFAULT VALUES;

-- The pause of the empty organization covers everything.
CREATE TABLE knowledge_lifecycle.cleanup_pauses (
    organization text COLLATE "C" PRIMARY KEY,
    login        name NOT NULL DEFAULT session_user,
    since        timestamptz NOT NULL DEFAULT clock_timestamp()
);

-- The organizations whose brake has tripped. The empty one has the rows of a model that have no tenant.
CREATE TABLE knowledge_lifecycle.cleanup_brakes (
    organization text COLLATE "C" PRIMARY KEY,
    since        timestamptz NOT NULL DEFAULT clock_timestamp()
);
