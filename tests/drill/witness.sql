CREATE SCHEMA drill;

-- What is in either store at the end.
CREATE TABLE drill.stored (object text NOT NULL);

-- Every change to an event that only a stale owner could have made.
CREATE TABLE drill.unfenced (event uuid NOT NULL, at timestamptz NOT NULL, old jsonb NOT NULL, new jsonb NOT NULL);
CREATE FUNCTION drill.witness() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN INSERT INTO drill.unfenced VALUES (OLD.id, statement_timestamp(), to_jsonb(OLD), to_jsonb(NEW)); RETURN NULL; END $$;
CREATE TRIGGER witness AFTER UPDATE ON @events@ FOR EACH ROW
WHEN (
    (NEW.status, NEW.safe_metadata, NEW.lease_expires_at, NEW.attempt_count)
        IS DISTINCT FROM (OLD.status, OLD.safe_metadata, OLD.lease_expires_at, OLD.attempt_count)
    AND CASE
        -- Only recovery may touch an expired lease, and only a claim a queued event.
        WHEN OLD.status = 'leased' THEN OLD.lease_expires_at < statement_timestamp()
            AND NOT (NEW.owner_token IS NULL AND NEW.safe_reason_code IS NOT DISTINCT FROM 'lease_expired')
        WHEN OLD.status IN ('pending', 'retry_scheduled') THEN NEW.status <> 'leased'
            -- A scan for mentions calls back the events that have waited for it.
            AND NOT (OLD.status = 'retry_scheduled' AND NEW.status = 'pending' AND NEW.next_retry_at IS NULL
                AND (NEW.safe_metadata, NEW.attempt_count) = (OLD.safe_metadata, OLD.attempt_count))
            -- Parking, unparking and an undo.
            AND ((NEW.safe_metadata, NEW.attempt_count) = (OLD.safe_metadata, OLD.attempt_count) AND CASE NEW.status
                WHEN 'retry_scheduled' THEN NEW.safe_reason_code IN ('paused', 'on_hold', 'brake_tripped', 'grace_period')
                WHEN 'pending' THEN OLD.safe_reason_code IN ('paused', 'on_hold', 'brake_tripped', 'grace_period')
                WHEN 'cancelled' THEN NEW.safe_reason_code = 'undone' END) IS NOT TRUE
        -- The operator's redrive.
        WHEN OLD.status = 'dead_lettered' AND OLD.safe_reason_code = 'lease_expired' THEN NEW.status <> 'pending'
        ELSE true
    END)
EXECUTE FUNCTION drill.witness();
