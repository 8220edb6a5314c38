-- Handoffs are derived. They now hold quotes and proofs, so every session's is written again.
DROP TABLE handoffs;
CREATE TABLE handoffs (
    session_id INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    ended_at REAL NOT NULL,
    branch TEXT,
    final INTEGER NOT NULL,
    title TEXT NOT NULL,
    quotes TEXT NOT NULL, -- JSON, as are the three below
    proofs TEXT NOT NULL,
    commands TEXT NOT NULL,
    files TEXT NOT NULL
) STRICT;
UPDATE sessions SET handoff_due = 0, settled_to = 0;
