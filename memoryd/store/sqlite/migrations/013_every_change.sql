-- Every change to what agents are told, so that it can be undone. It holds no text.
CREATE TABLE every_change (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at REAL NOT NULL,
    writer TEXT NOT NULL,
    action TEXT NOT NULL,
    memory_id INTEGER REFERENCES memories ON DELETE CASCADE,
    old_id INTEGER REFERENCES memories ON DELETE SET NULL, -- the other memory that it touched
    undone_at REAL,
    turn_id INTEGER REFERENCES turns ON DELETE CASCADE, -- in place of a memory
    was_pinned INTEGER NOT NULL DEFAULT 0,
    was_doubted INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO every_change (id, at, writer, action, memory_id, old_id, undone_at)
SELECT id, at, writer, action, memory_id, old_id, undone_at FROM changes;
DROP TABLE changes;
ALTER TABLE every_change RENAME TO changes;
CREATE INDEX changes_by_memory ON changes (memory_id);
CREATE INDEX changes_by_old ON changes (old_id) WHERE old_id IS NOT NULL;
CREATE INDEX changes_by_turn ON changes (turn_id) WHERE turn_id IS NOT NULL;
