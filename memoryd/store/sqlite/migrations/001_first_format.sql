-- Times are seconds since the epoch. Ids that users see are never reused.

CREATE TABLE projects (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE
) STRICT;
INSERT INTO projects (name) VALUES ('global');

-- `remote:`, `git:` and `path:` keys say where a project lives; `name:` keys are its old names.
CREATE TABLE project_keys (
    key TEXT NOT NULL,
    project_id INTEGER NOT NULL REFERENCES projects,
    PRIMARY KEY (key, project_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX project_keys_by_project ON project_keys (project_id);

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project_id INTEGER NOT NULL REFERENCES projects,
    agent TEXT NOT NULL,
    name TEXT NOT NULL,
    parent TEXT,
    started_at REAL NOT NULL DEFAULT 0,
    last_at REAL NOT NULL DEFAULT 0,
    quiet_since REAL NOT NULL DEFAULT 0,
    turns INTEGER NOT NULL DEFAULT 0,
    passages INTEGER NOT NULL DEFAULT 0,
    waiting_tokens INTEGER NOT NULL DEFAULT 0,
    distilled_to INTEGER NOT NULL DEFAULT 0,
    sealed_to INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0,
    under_pressure INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX sessions_by_name ON sessions (name, project_id);
CREATE INDEX sessions_by_project ON sessions (project_id, last_at);
CREATE INDEX sessions_by_parent ON sessions (parent) WHERE parent IS NOT NULL;
CREATE INDEX sessions_waiting ON sessions (id) WHERE waiting_tokens > 0;

-- Every turn ever delivered. These outlive `forget`, so that nothing comes back.
CREATE TABLE turn_keys (
    session_id INTEGER NOT NULL REFERENCES sessions,
    source_id TEXT NOT NULL,
    route TEXT NOT NULL,
    fingerprint INTEGER NOT NULL,
    PRIMARY KEY (session_id, source_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX turn_keys_by_fingerprint ON turn_keys (session_id, fingerprint);

-- Digests by which the gateway finds the session of a request that names none.
CREATE TABLE gateway_marks (
    mark INTEGER PRIMARY KEY,
    session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    node INTEGER NOT NULL
) STRICT;
CREATE INDEX gateway_marks_by_session ON gateway_marks (session_id);

CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id INTEGER NOT NULL REFERENCES sessions,
    source_id TEXT NOT NULL,
    role TEXT NOT NULL,
    form TEXT NOT NULL,
    at REAL NOT NULL,
    speaker TEXT,
    tool TEXT,
    call_id TEXT,
    failed INTEGER NOT NULL,
    tokens INTEGER NOT NULL, -- as the distiller reads it
    file TEXT,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX turns_by_session ON turns (session_id, id, tokens);

CREATE TABLE memories (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project_id INTEGER NOT NULL REFERENCES projects,
    session_id INTEGER REFERENCES sessions,
    type TEXT NOT NULL,
    reflection_kind TEXT,
    source TEXT NOT NULL,
    state TEXT NOT NULL,
    importance REAL NOT NULL,
    at REAL NOT NULL,
    pinned INTEGER NOT NULL,
    doubted INTEGER NOT NULL,
    fallback INTEGER NOT NULL,
    duplicate_of INTEGER REFERENCES memories ON DELETE SET NULL,
    similarity REAL,
    replaces INTEGER REFERENCES memories ON DELETE SET NULL,
    superseded_by INTEGER REFERENCES memories ON DELETE SET NULL,
    closed_at REAL, -- when later turns completed a derive reflection
    normal_hash INTEGER NOT NULL DEFAULT 0,
    signature_hash INTEGER NOT NULL DEFAULT 0,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX memories_by_state ON memories (state, project_id);
CREATE INDEX memories_by_normal ON memories (normal_hash, project_id);
CREATE INDEX memories_by_signature ON memories (signature_hash, project_id);
CREATE INDEX memories_by_original ON memories (duplicate_of) WHERE duplicate_of IS NOT NULL;
CREATE INDEX memories_by_replaced ON memories (replaces) WHERE replaces IS NOT NULL;
CREATE INDEX memories_by_successor ON memories (superseded_by) WHERE superseded_by IS NOT NULL;

-- The `source_id` of every memory that came with one. These too outlive `forget`.
CREATE TABLE memory_keys (
    project_id INTEGER NOT NULL REFERENCES projects ON DELETE CASCADE,
    source_id TEXT NOT NULL,
    memory_id INTEGER NOT NULL,
    PRIMARY KEY (project_id, source_id)
) STRICT, WITHOUT ROWID;

-- Where the user said how they like to work. Said in several sessions, it becomes a rule.
CREATE TABLE directives (
    normal_hash INTEGER NOT NULL,
    turn_id INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    PRIMARY KEY (normal_hash, turn_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX directives_by_turn ON directives (turn_id);

CREATE TABLE memory_sources (
    memory_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    turn_id INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    PRIMARY KEY (memory_id, turn_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX memory_sources_by_turn ON memory_sources (turn_id);

-- Each link is held in both directions.
CREATE TABLE conflicts (
    memory_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    other_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    PRIMARY KEY (memory_id, other_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX conflicts_by_other ON conflicts (other_id);

CREATE TABLE accesses (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    item_id INTEGER NOT NULL,
    reason TEXT NOT NULL,
    at REAL NOT NULL
) STRICT;
CREATE INDEX accesses_by_item ON accesses (item_id, kind, at);

-- What hooks have put into each session's context since it was last compacted.
CREATE TABLE shown (
    reader TEXT NOT NULL,
    memory_id INTEGER NOT NULL,
    event TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (reader, memory_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE distillations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id INTEGER NOT NULL REFERENCES sessions,
    generation INTEGER NOT NULL,
    archived INTEGER NOT NULL,
    first_turn INTEGER NOT NULL,
    last_turn INTEGER NOT NULL,
    started_at REAL NOT NULL,
    ended_at REAL NOT NULL,
    source_tokens INTEGER NOT NULL,
    importance REAL NOT NULL,
    text TEXT NOT NULL,
    lines TEXT NOT NULL, -- JSON
    ledger TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX distillations_by_session ON distillations (session_id, archived, generation);

-- Passages, their terms and their vectors are derived from the tables above.
CREATE TABLE passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    item_id INTEGER NOT NULL,
    category INTEGER NOT NULL,
    project_id INTEGER NOT NULL,
    session_id INTEGER NOT NULL, -- 0 for none
    position INTEGER NOT NULL, -- among its session's turn passages, from 1; otherwise 0
    speaker TEXT NOT NULL,
    at REAL NOT NULL,
    start INTEGER NOT NULL,
    stop INTEGER NOT NULL,
    length INTEGER NOT NULL -- in terms
) STRICT;
CREATE INDEX passages_by_item ON passages (item_id, kind);

CREATE VIRTUAL TABLE passage_terms USING fts5 (
    terms, tokenize = "ascii tokenchars '_'", detail = none, columnsize = 0
);

-- A row with another model than the daemon's, or with none yet, is the encoding backlog.
CREATE TABLE vectors (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    passage_id INTEGER NOT NULL UNIQUE REFERENCES passages ON DELETE CASCADE,
    model TEXT NOT NULL DEFAULT '',
    vector BLOB
) STRICT;
CREATE INDEX vectors_by_model ON vectors (model, passage_id);

-- How the in-memory index learns of passages that moved or went. Emptied at each start.
CREATE TABLE passage_changes (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    passage_id INTEGER NOT NULL
) STRICT;
CREATE TRIGGER passage_moved AFTER UPDATE OF project_id ON passages BEGIN
    INSERT INTO passage_changes (passage_id) VALUES (old.id);
END;
CREATE TRIGGER passage_removed AFTER DELETE ON passages BEGIN
    INSERT INTO passage_changes (passage_id) VALUES (old.id);
    DELETE FROM passage_terms WHERE rowid = old.id;
END;

-- What the gateway added to or cut from each conversation, to be replayed on its later requests.
CREATE TABLE edits (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    kind TEXT NOT NULL,
    length INTEGER NOT NULL,
    anchor INTEGER NOT NULL,
    at REAL NOT NULL,
    body TEXT NOT NULL,
    UNIQUE (conversation, length, anchor, kind)
) STRICT;

CREATE TABLE workers (
    name TEXT PRIMARY KEY,
    paused INTEGER NOT NULL DEFAULT 0,
    last_run REAL,
    last_error TEXT
) STRICT;
INSERT INTO workers (name) VALUES ('encoding'), ('distillation'), ('consolidation'), ('decay');

-- The chat model's tokens. A day is counted from the epoch, in UTC.
CREATE TABLE spend (
    day INTEGER PRIMARY KEY,
    tokens INTEGER NOT NULL
) STRICT;

CREATE TABLE failures (
    worker TEXT NOT NULL,
    kind TEXT NOT NULL,
    item_id INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    set_aside INTEGER NOT NULL,
    error TEXT NOT NULL,
    PRIMARY KEY (worker, kind, item_id)
) STRICT, WITHOUT ROWID;

-- How far each export has been loaded, so that an import resumes and never runs twice.
CREATE TABLE loads (
    digest TEXT PRIMARY KEY,
    lines INTEGER NOT NULL,
    last_turn INTEGER NOT NULL,
    holding TEXT NOT NULL -- the workers that it has paused until it ends
) STRICT;

-- Named API tokens. Only a digest of each secret is kept.
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    read_only INTEGER NOT NULL,
    created_at REAL NOT NULL
) STRICT;

-- By id, so that a limit follows a rename.
CREATE TABLE token_projects (
    token TEXT NOT NULL REFERENCES tokens (name) ON DELETE CASCADE,
    project_id INTEGER NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    PRIMARY KEY (token, project_id)
) STRICT;
