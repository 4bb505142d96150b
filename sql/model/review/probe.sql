-- Continues a WITH that has `rule`, and its table as `every` and, bounded in size, as `live`. $1 has what the samples
-- gave, and $2 each store's name with what stands before a path in its locators. Gives the columns that refer to the
-- rule's objects or rows.
candidates AS MATERIALIZED (
    SELECT s.relation, s.attribute, s.label, s.is_list, c.value COLLATE "C" AS value, c.whole, c.ties
    FROM rule, unnest($1::jsonb[]) sample, jsonb_to_record(sample) s (relation text, attribute text, label text, is_list boolean, found jsonb),
        jsonb_to_recordset(s.found) c (is_key boolean, value text, whole boolean, ties text[])
    WHERE c.is_key <> rule.files
), bases AS (
    SELECT split_part(given, ' ', 1) AS store, substr(given, strpos(given, ' ') + 1) AS base FROM unnest($2::text[]) given
), named (value, how, ties) AS MATERIALIZED (
    SELECT * FROM (@named@) n (value, how, ties)
    WHERE EXISTS (SELECT FROM candidates) AND (n.value IN (SELECT c.value FROM candidates c)) IS TRUE
), hits AS (
    SELECT c.relation, c.attribute, c.label, bool_and(c.whole) AS whole, bool_and(n.how = 'key') AS only_keys,
        bool_or(c.is_list) AS is_list,
        min(n.how) FILTER (WHERE c.whole) AS how
    FROM candidates c JOIN (SELECT value, min(how) AS how FROM named GROUP BY value) n USING (value)
    WHERE NOT EXISTS (SELECT FROM unnest(c.ties) tie WHERE (c.value, tie) IN (SELECT value, unnest(ties) FROM named))
    GROUP BY c.relation, c.attribute, c.label
)
SELECT coalesce(jsonb_agg(to_jsonb(h) || jsonb_build_object('rule', rule.id)), '[]') FROM rule, hits h
