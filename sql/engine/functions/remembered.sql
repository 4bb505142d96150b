-- Whatever a live row, a link or a mention has kept is remembered, and checked again each day. A check removes nothing:
-- what seems free becomes a new event, which passes every barrier and check once more.

-- For each locator, a hash of the live locators that may be keeping its object. NULL if there is none, or if there are
-- too many to tell. Only the daemon knows which of them do, so it is asked again when the hash changes.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.keepers_of(p_locators text[])
RETURNS uuid[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_many CONSTANT integer := 64;
    v_keys uuid[] := ARRAY(SELECT locator_key(l) FROM unnest(p_locators) l);
    v_names text[] := ARRAY(SELECT left(replace(k::text, '-', ''), 16) FROM unnest(v_keys) k);
BEGIN
    RETURN ARRAY(
        SELECT CASE WHEN namesakes.count < c_many THEN namesakes.hash ELSE same_path.hash END
        FROM generate_subscripts(v_keys, 1) n
        LEFT JOIN (
            SELECT h.n, count(*), md5(string_agg(DISTINCT h.locator COLLATE "C", ' '))::uuid FROM host_locators(
                ARRAY(SELECT rpad(name, 32, '0')::uuid FROM unnest(v_names) name),
                ARRAY(SELECT rpad(name, 32, 'f')::uuid FROM unnest(v_names) name), c_many, '{}') h
            GROUP BY h.n) namesakes (n, count, hash) USING (n)
        LEFT JOIN (
            SELECT h.n, md5(string_agg(DISTINCT h.locator COLLATE "C", ' '))::uuid
            FROM host_locators(v_keys, v_keys, c_many, '{}') h GROUP BY h.n) same_path (n, hash) USING (n)
        ORDER BY n);
END $$;

-- Notes what has become of some objects, each with its fingerprint. `rendered` starts with an object's locator.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.remember_objects(p_shared knowledge_lifecycle.remembered[], p_removed uuid[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM forget_remembered(p_removed);
    p_shared := ARRAY(SELECT DISTINCT ON (s.rule, s.key_hash) s FROM unnest(p_shared) s WHERE s.key_hash IS NOT NULL);
    IF p_shared <> '{}' THEN
        INSERT INTO remembered (rule, key_hash, rendered, tenant, keepers)
        SELECT (s.entry).rule, (s.entry).key_hash, (s.entry).rendered, (s.entry).tenant, s.keepers
        FROM (SELECT unnest(p_shared), unnest(keepers_of(ARRAY(SELECT s.rendered[1] FROM unnest(p_shared) s)))) s (entry, keepers)
        ON CONFLICT DO NOTHING;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.to_remember(p_rule text, p_key uuid, p_rendered text[], p_tenant text)
RETURNS knowledge_lifecycle.remembered LANGUAGE sql STABLE AS $$
    SELECT p_rule, NULL::text, p_key, p_rendered, p_tenant, now(), now(), NULL::uuid, NULL::uuid, NULL::uuid[]
$$;

-- One that is locked is being checked, and that check or the next finds that it is gone.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.forget_remembered(p_keys uuid[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM remembered) THEN
        DELETE FROM remembered m WHERE m.ctid = ANY (ARRAY(
            SELECT m.ctid FROM remembered m WHERE m.key_hash = ANY (p_keys) FOR UPDATE SKIP LOCKED));
    END IF;
END $$;

-- Those of these objects that may be free now. A keeper can go just before its hash is taken, so each is asked about
-- once a month in any case, and one without a hash at each check. Where `kept_by` is known, it takes the hash's place.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.freed_objects(p_entries knowledge_lifecycle.remembered[])
RETURNS SETOF knowledge_lifecycle.remembered LANGUAGE plpgsql AS $$
DECLARE
    -- Their names may belong to other objects by now.
    v_removed uuid[] := ARRAY(
        SELECT m.key_hash FROM unnest(p_entries) m WHERE EXISTS (SELECT FROM removals_of(m.key_hash) r WHERE r.at >= m.since));
BEGIN
    PERFORM forget_remembered(v_removed);
    RETURN QUERY
    SELECT * FROM unnest(p_entries) m WHERE m.kept_by IS NOT NULL AND m.key_hash <> ALL (v_removed)
        AND (m.since < now() - CASE m.kept_by WHEN '{}' THEN interval '1 hour' ELSE '30 days' END
            OR cardinality(m.kept_by) > (SELECT count(DISTINCT h.n) FROM host_locators(m.kept_by, m.kept_by, 1, '{}') h));
    p_entries := ARRAY(SELECT m FROM unnest(p_entries) m WHERE m.kept_by IS NULL);
    RETURN QUERY
    SELECT (s.entry).*
    FROM (SELECT unnest(p_entries), unnest(keepers_of(ARRAY(SELECT m.rendered[1] FROM unnest(p_entries) m)))) s (entry, keepers)
    WHERE (s.entry).key_hash <> ALL (v_removed)
        AND (s.keepers IS DISTINCT FROM (s.entry).keepers
            OR (s.entry).since < now() - CASE WHEN s.keepers IS NULL THEN interval '1 hour' ELSE '30 days' END);
END $$;

-- Checks up to `p_size` entries, oldest first, that were last checked before `p_before`, or with NULL a day ago. Those
-- that a mention keeps are left to the scans.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.recheck(
    p_before timestamptz, p_size integer, OUT checked integer, OUT events integer, OUT now timestamptz)
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_due remembered[];
BEGIN
    WITH due AS (
        UPDATE remembered m SET checked_at = v_now WHERE m.ctid = ANY (ARRAY(
            SELECT m.ctid FROM remembered m WHERE m.key IS NULL AND m.checked_at < coalesce(p_before, v_now - interval '24 hours')
            ORDER BY m.checked_at LIMIT p_size FOR UPDATE SKIP LOCKED))
        RETURNING m AS entry)
    SELECT array_agg(d.entry), count(*), 0, v_now INTO v_due, checked, events, now FROM due d;
    IF checked > 0 THEN
        PERFORM require_no_fault();
        events := host_recheck(v_due);
    END IF;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    SELECT 0, 0, v_now INTO checked, events, now;
END $$;
