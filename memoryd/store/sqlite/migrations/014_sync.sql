-- What a project or a memory is known by in every store. One item may have several identities.
CREATE TABLE project_identities (
    identity INTEGER PRIMARY KEY,
    project_id INTEGER NOT NULL REFERENCES projects ON DELETE CASCADE,
    absorbed INTEGER NOT NULL -- it was that of a project which a person merged into this one
) STRICT;
CREATE INDEX project_identities_by_project ON project_identities (project_id);
CREATE TABLE memory_identities (
    identity INTEGER PRIMARY KEY,
    memory_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    twin INTEGER NOT NULL
) STRICT;
CREATE INDEX memory_identities_by_memory ON memory_identities (memory_id);
CREATE INDEX memories_by_time ON memories (at);
CREATE INDEX memory_keys_by_memory ON memory_keys (memory_id);

-- How often a memory's standing, pin and doubt were taken back. These order two machines'
-- decisions without a clock. A revision of -1 marks a memory whose standing has yet to arrive.
ALTER TABLE memories ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE memories ADD COLUMN unpins INTEGER NOT NULL DEFAULT 0;
ALTER TABLE memories ADD COLUMN undoubts INTEGER NOT NULL DEFAULT 0;
-- The other machine on which it was made.
ALTER TABLE changes ADD COLUMN machine TEXT;
-- The id of the last turn that is left to another machine's chat model.
ALTER TABLE sessions ADD COLUMN left_to INTEGER NOT NULL DEFAULT 0;

-- What has changed since the last round. The serial rises with each further change.
CREATE TABLE sync_outbox (
    kind TEXT NOT NULL,
    item_id INTEGER NOT NULL,
    serial INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (kind, item_id)
) STRICT;
-- A digest of each thing that the sync folder is known to say.
CREATE TABLE sync_facts (fact INTEGER PRIMARY KEY) STRICT;
-- The folder's files that were read or written here.
CREATE TABLE sync_files (
    name TEXT PRIMARY KEY,
    size INTEGER NOT NULL,
    modified INTEGER NOT NULL,
    waiting INTEGER NOT NULL, -- for something in a file that has not come
    replaced INTEGER NOT NULL
) STRICT;
CREATE TABLE sync_machines (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    heard_at REAL NOT NULL,
    problem TEXT
) STRICT;

CREATE TRIGGER standing_taken_back
AFTER UPDATE OF state, duplicate_of, superseded_by, closed_at ON memories
WHEN (new.state = 'suggested' AND old.state <> 'suggested')
    OR (old.state IN ('duplicate', 'superseded', 'hidden') AND new.state <> old.state)
    OR (old.closed_at IS NOT NULL AND new.closed_at IS NOT old.closed_at)
    OR (old.duplicate_of IS NOT NULL AND new.duplicate_of IS NOT old.duplicate_of)
    OR (old.superseded_by IS NOT NULL AND new.superseded_by IS NOT old.superseded_by)
BEGIN
    UPDATE memories SET revision = revision + 1 WHERE id = new.id;
END;
CREATE TRIGGER mark_taken_back AFTER UPDATE OF pinned, doubted ON memories
WHEN new.pinned < old.pinned OR new.doubted < old.doubted BEGIN
    UPDATE memories SET
        unpins = unpins + (new.pinned < old.pinned), undoubts = undoubts + (new.doubted < old.doubted)
    WHERE id = new.id;
END;

-- Inserting into this view notes a change in the outbox.
CREATE VIEW sync_notices AS SELECT kind, item_id FROM sync_outbox;
CREATE TRIGGER notice_given INSTEAD OF INSERT ON sync_notices BEGIN
    INSERT INTO sync_outbox (kind, item_id) VALUES (new.kind, new.item_id)
    ON CONFLICT (kind, item_id) DO UPDATE SET serial = serial + 1;
END;
CREATE TRIGGER project_renamed AFTER UPDATE OF name ON projects BEGIN
    INSERT INTO sync_notices VALUES ('project', new.id);
END;
CREATE TRIGGER project_keyed AFTER INSERT ON project_keys BEGIN
    INSERT INTO sync_notices VALUES ('project', new.project_id);
END;
CREATE TRIGGER session_added AFTER INSERT ON sessions BEGIN
    INSERT INTO sync_notices VALUES ('session', new.id);
END;
CREATE TRIGGER session_changed AFTER UPDATE OF turns, project_id, parent, revision, noted_to, asked_to, confined
ON sessions BEGIN
    INSERT INTO sync_notices VALUES ('session', new.id);
END;
CREATE TRIGGER memory_added AFTER INSERT ON memories BEGIN
    INSERT INTO sync_notices VALUES ('memory', new.id);
END;
CREATE TRIGGER memory_changed AFTER UPDATE OF
    state, pinned, doubted, duplicate_of, superseded_by, closed_at, revision, unpins, undoubts
ON memories BEGIN
    INSERT INTO sync_notices VALUES ('memory', new.id);
END;
CREATE TRIGGER memory_cited AFTER INSERT ON memory_sources BEGIN
    INSERT INTO sync_notices VALUES ('memory', new.memory_id);
END;
CREATE TRIGGER memory_kept_apart AFTER INSERT ON kept_apart BEGIN
    INSERT INTO sync_notices VALUES ('memory', new.memory_id);
END;
CREATE TRIGGER memory_used AFTER INSERT ON accesses
WHEN new.kind = 'memory' AND new.reason IN ('opened', 'confirmed') BEGIN
    INSERT INTO sync_notices VALUES ('memory', new.item_id);
END;
CREATE TRIGGER change_added AFTER INSERT ON changes BEGIN
    INSERT INTO sync_notices SELECT 'memory', new.memory_id WHERE new.memory_id IS NOT NULL;
    INSERT INTO sync_notices SELECT 'turn', new.turn_id WHERE new.turn_id IS NOT NULL;
END;
CREATE TRIGGER change_undone AFTER UPDATE OF undone_at ON changes BEGIN
    INSERT INTO sync_notices SELECT 'memory', new.memory_id WHERE new.memory_id IS NOT NULL;
    INSERT INTO sync_notices SELECT 'turn', new.turn_id WHERE new.turn_id IS NOT NULL;
END;
CREATE TRIGGER ban_added AFTER INSERT ON bans BEGIN
    INSERT INTO sync_notices VALUES ('losses', 0);
END;
CREATE TRIGGER tombstone_added AFTER INSERT ON tombstones BEGIN
    INSERT INTO sync_notices VALUES ('losses', 0);
END;
CREATE TRIGGER tombstone_renewed AFTER UPDATE ON tombstones BEGIN
    INSERT INTO sync_notices VALUES ('losses', 0);
END;
