-- The stores that the model's rules name. The empty name stands for rules whose locators find their store by themselves.
CREATE TABLE knowledge_lifecycle.model_stores (
    name text NOT NULL,
    -- That of the rules: `files` or `vectors`.
    kind text NOT NULL,
    rules text[] NOT NULL,
    -- The name that it had when the model first named it, by which the ids of its rules know it.
    identity text NOT NULL,
    -- A hash, as in store_owners. It is NULL until a `migrate` has run with the store's settings.
    address text,
    PRIMARY KEY (name, kind)
);
