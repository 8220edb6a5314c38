-- Every change to what agents are told is recorded. It is to a memory, or else to a turn.
ALTER TABLE changes ALTER COLUMN memory_id DROP NOT NULL;
ALTER TABLE changes ADD COLUMN turn_id BIGINT REFERENCES turns ON DELETE CASCADE;
ALTER TABLE changes ADD COLUMN was_pinned INTEGER NOT NULL DEFAULT 0;
ALTER TABLE changes ADD COLUMN was_doubted INTEGER NOT NULL DEFAULT 0;
CREATE INDEX changes_by_turn ON changes (turn_id) WHERE turn_id IS NOT NULL;
