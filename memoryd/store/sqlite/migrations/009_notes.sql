-- The model that wrote a note: 'agent' or 'chat model'. Other memories go by their source.
ALTER TABLE memories ADD COLUMN written_by TEXT;
-- 'done', 'command' or 'file'. The other kinds of note go by their type.
ALTER TABLE memories ADD COLUMN note_kind TEXT;
-- Where a note applies: its branch, and its files, one to a line.
ALTER TABLE memories ADD COLUMN branch TEXT;
ALTER TABLE memories ADD COLUMN paths TEXT NOT NULL DEFAULT '';
CREATE INDEX memories_by_note_kind ON memories (project_id, note_kind, at)
WHERE note_kind IS NOT NULL;

-- Ids of turns: the last that notes stand for, the last that a chat model was asked about, and
-- the last at which the agent was reminded to write notes.
ALTER TABLE sessions ADD COLUMN noted_to INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN asked_to INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN reminded_to INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sessions_to_ask_about ON sessions (project_id, last_at) WHERE asked_to < handed_to;

-- What each writer did to the notes, so that it can be undone. It holds no text.
CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at REAL NOT NULL,
    writer TEXT NOT NULL,
    action TEXT NOT NULL,
    memory_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    old_id INTEGER REFERENCES memories ON DELETE SET NULL, -- the note that it replaced
    undone_at REAL
) STRICT;
CREATE INDEX changes_by_memory ON changes (memory_id);
CREATE INDEX changes_by_old ON changes (old_id) WHERE old_id IS NOT NULL;

-- An agent's proposals whose evidence had not been captured yet. They are checked when it has.
CREATE TABLE held_proposals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    at REAL NOT NULL,
    proposal TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX held_proposals_by_session ON held_proposals (session_id);
