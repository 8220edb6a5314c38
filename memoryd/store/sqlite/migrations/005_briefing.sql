-- When a session's handoff is next to be written, or NULL while it is up to date.
ALTER TABLE sessions ADD COLUMN handoff_due REAL DEFAULT 0;
-- Ids of turns: the last that a handoff has read, the last that none needs to read again, and
-- the last that has been learnt from.
ALTER TABLE sessions ADD COLUMN handed_to INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN settled_to INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN learnt_to INTEGER NOT NULL DEFAULT 0;
-- Set once a token that may not write to `global` has added turns. Earlier turns do not say
-- whose token brought them, so in a store with named tokens they are all taken for such.
ALTER TABLE sessions ADD COLUMN confined INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET confined = 1 WHERE project_id IN (SELECT project_id FROM token_projects);
CREATE INDEX sessions_to_hand_off ON sessions (last_at, id) WHERE handoff_due IS NOT NULL;
CREATE INDEX sessions_to_learn_from ON sessions (last_at, id) WHERE learnt_to < handed_to;

-- Derived from a session's turns, and made again when any of them goes.
CREATE TABLE handoffs (
    session_id INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    ended_at REAL NOT NULL,
    branch TEXT,
    final INTEGER NOT NULL,
    by_model INTEGER NOT NULL,
    notes TEXT NOT NULL, -- JSON
    files TEXT NOT NULL -- JSON
) STRICT;

-- Each line that a hook has given a session. It goes with the memory or the turn that it quotes.
CREATE TABLE given (
    id INTEGER PRIMARY KEY,
    reader TEXT NOT NULL,
    event TEXT NOT NULL,
    why TEXT NOT NULL,
    at REAL NOT NULL,
    visible INTEGER NOT NULL DEFAULT 1, -- until the session is compacted
    memory_id INTEGER REFERENCES memories ON DELETE CASCADE,
    turn_id INTEGER REFERENCES turns ON DELETE CASCADE,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX given_by_reader ON given (reader);
CREATE INDEX given_by_time ON given (at);
CREATE INDEX given_by_memory ON given (memory_id) WHERE memory_id IS NOT NULL;
CREATE INDEX given_by_turn ON given (turn_id) WHERE turn_id IS NOT NULL;
INSERT INTO given (reader, event, why, at, memory_id, text)
SELECT s.reader, s.event, 'start', s.at, m.id, m.text FROM shown s JOIN memories m ON m.id = s.memory_id;
DROP TABLE shown;

-- Sentences that a hook has offered to the agent, to keep as a rule or to retire one.
CREATE TABLE offers (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    session TEXT NOT NULL,
    sentence INTEGER NOT NULL, -- its digest
    retires INTEGER REFERENCES memories ON DELETE CASCADE,
    at REAL NOT NULL,
    taken INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX offers_by_session ON offers (session);

-- Prompts that may take a rule back. History can arrive newest first, so they are kept at hand.
CREATE TABLE retractions (
    turn_id INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE
) STRICT;

CREATE INDEX memories_by_session ON memories (session_id) WHERE session_id IS NOT NULL;
CREATE INDEX memories_by_rank ON memories (project_id, type, pinned, importance, at);
CREATE INDEX memories_by_kind ON memories (reflection_kind, project_id, state, at)
WHERE reflection_kind IS NOT NULL;
