-- What the drill's host did, written in the host's own transactions, so that it is right after any restart.
CREATE TABLE drill.documents (
    id uuid PRIMARY KEY, kb uuid NOT NULL, object text NOT NULL, chunks integer NOT NULL,
    deleted boolean NOT NULL DEFAULT false,
    -- The target of the last delete that hid it: itself or its KB. It stays after an undo.
    deleted_as uuid);
CREATE INDEX ON drill.documents (kb);
CREATE TABLE drill.deletes (
    event uuid PRIMARY KEY, target uuid NOT NULL, kb uuid NOT NULL, undone boolean NOT NULL DEFAULT false);
CREATE INDEX ON drill.deletes (target);

-- The host's own events lose their KB column when the KB goes, and the checker needs it afterwards.
CREATE FUNCTION drill.note_kb() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN NEW.safe_metadata := jsonb_build_object('drill_kb', NEW.knowledge_base_id); RETURN NEW; END $$;
CREATE TRIGGER note_kb BEFORE INSERT ON public.knowledge_ingestion_outbox FOR EACH ROW
WHEN (NEW.knowledge_base_id IS NOT NULL) EXECUTE FUNCTION drill.note_kb();

-- A host trigger that takes longer for a few documents than a set of rows is given, but does end.
CREATE TABLE drill.slow (id uuid PRIMARY KEY);
CREATE FUNCTION drill.dawdle() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM pg_sleep(2.5) FROM drill.slow WHERE id = OLD.id; RETURN OLD; END $$;
CREATE TRIGGER dawdle BEFORE DELETE ON public.documents FOR EACH ROW EXECUTE FUNCTION drill.dawdle();
