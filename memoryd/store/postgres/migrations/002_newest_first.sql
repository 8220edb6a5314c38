-- Backlogs are read newest first, from indexes that hold only what waits.

DROP INDEX sessions_waiting;
CREATE INDEX sessions_waiting ON sessions (last_at, id) WHERE waiting_tokens > 0;

-- The passage's time, while the row waits for its first vector.
ALTER TABLE vectors ADD COLUMN at DOUBLE PRECISION NOT NULL DEFAULT 0;
UPDATE vectors SET at = coalesce((SELECT at FROM passages WHERE id = passage_id), 0)
WHERE model = '';
CREATE INDEX vectors_waiting ON vectors (at, passage_id) WHERE model = '';

-- How many segments are not yet folded, so that finding the sessions to fold reads no others.
ALTER TABLE sessions ADD COLUMN unfolded BIGINT NOT NULL DEFAULT 0;
UPDATE sessions SET unfolded = (
    SELECT count(*) FROM distillations
    WHERE session_id = sessions.id AND archived = 0 AND generation = 0
);
CREATE INDEX sessions_by_unfolded ON sessions (unfolded);
CREATE FUNCTION count_unfolded() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF old.generation = 0 AND old.archived = 0 THEN
        UPDATE sessions SET unfolded = unfolded - 1 WHERE id = old.session_id;
    END IF;
    IF new.generation = 0 AND new.archived = 0 THEN
        UPDATE sessions SET unfolded = unfolded + 1 WHERE id = new.session_id;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER segment_changed AFTER INSERT OR DELETE OR UPDATE OF archived, session_id
ON distillations FOR EACH ROW EXECUTE FUNCTION count_unfolded();
