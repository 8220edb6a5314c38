-- Backlogs are read newest first, from indexes that hold only what waits.

DROP INDEX sessions_waiting;
CREATE INDEX sessions_waiting ON sessions (last_at, id) WHERE waiting_tokens > 0;

-- The passage's time, while the row waits for its first vector.
ALTER TABLE vectors ADD COLUMN at REAL NOT NULL DEFAULT 0;
UPDATE vectors SET at = coalesce((SELECT at FROM passages WHERE id = passage_id), 0)
WHERE model = '';
CREATE INDEX vectors_waiting ON vectors (model, at, passage_id) WHERE model = '';

-- How many segments are not yet folded, so that finding the sessions to fold reads no others.
ALTER TABLE sessions ADD COLUMN unfolded INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET unfolded = (
    SELECT count(*) FROM distillations
    WHERE session_id = sessions.id AND archived = 0 AND generation = 0
);
CREATE INDEX sessions_by_unfolded ON sessions (unfolded);
CREATE TRIGGER segment_added AFTER INSERT ON distillations WHEN new.generation = 0 BEGIN
    UPDATE sessions SET unfolded = unfolded + 1 - new.archived WHERE id = new.session_id;
END;
CREATE TRIGGER segment_removed AFTER DELETE ON distillations WHEN old.generation = 0 BEGIN
    UPDATE sessions SET unfolded = unfolded - 1 + old.archived WHERE id = old.session_id;
END;
CREATE TRIGGER segment_changed AFTER UPDATE OF archived, session_id ON distillations
WHEN old.generation = 0 BEGIN
    UPDATE sessions SET unfolded = unfolded - 1 + old.archived WHERE id = old.session_id;
    UPDATE sessions SET unfolded = unfolded + 1 - new.archived WHERE id = new.session_id;
END;
