-- What a project or a memory is known by in every store. One item may have several identities.
CREATE TABLE project_identities (
    identity BIGINT PRIMARY KEY,
    project_id BIGINT NOT NULL REFERENCES projects ON DELETE CASCADE,
    absorbed BIGINT NOT NULL -- it was that of a project which a person merged into this one
);
CREATE INDEX project_identities_by_project ON project_identities (project_id);
CREATE TABLE memory_identities (
    identity BIGINT PRIMARY KEY,
    memory_id BIGINT NOT NULL REFERENCES memories ON DELETE CASCADE,
    twin BIGINT NOT NULL
);
CREATE INDEX memory_identities_by_memory ON memory_identities (memory_id);
CREATE INDEX memories_by_time ON memories (at);
CREATE INDEX memory_keys_by_memory ON memory_keys (memory_id);

-- How often a memory's standing, pin and doubt were taken back. These order two machines'
-- decisions without a clock. A revision of -1 marks a memory whose standing has yet to arrive.
ALTER TABLE memories ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;
ALTER TABLE memories ADD COLUMN unpins BIGINT NOT NULL DEFAULT 0;
ALTER TABLE memories ADD COLUMN undoubts BIGINT NOT NULL DEFAULT 0;
-- The other machine on which it was made.
ALTER TABLE changes ADD COLUMN machine TEXT;
-- The id of the last turn that is left to another machine's chat model.
ALTER TABLE sessions ADD COLUMN left_to BIGINT NOT NULL DEFAULT 0;

-- What has changed since the last round. The serial rises with each further change.
CREATE TABLE sync_outbox (
    kind TEXT NOT NULL,
    item_id BIGINT NOT NULL,
    serial BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (kind, item_id)
);
-- A digest of each thing that the sync folder is known to say.
CREATE TABLE sync_facts (fact BIGINT PRIMARY KEY);
-- The folder's files that were read or written here.
CREATE TABLE sync_files (
    name TEXT PRIMARY KEY,
    size BIGINT NOT NULL,
    modified BIGINT NOT NULL,
    waiting BIGINT NOT NULL, -- for something in a file that has not come
    replaced BIGINT NOT NULL
);
CREATE TABLE sync_machines (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    heard_at DOUBLE PRECISION NOT NULL,
    problem TEXT
);

CREATE FUNCTION count_taking_back() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (new.state = 'suggested' AND old.state <> 'suggested')
        OR (old.state IN ('duplicate', 'superseded', 'hidden') AND new.state <> old.state)
        OR (old.closed_at IS NOT NULL AND new.closed_at IS DISTINCT FROM old.closed_at)
        OR (old.duplicate_of IS NOT NULL AND new.duplicate_of IS DISTINCT FROM old.duplicate_of)
        OR (old.superseded_by IS NOT NULL AND new.superseded_by IS DISTINCT FROM old.superseded_by)
    THEN
        new.revision := new.revision + 1;
    END IF;
    new.unpins := new.unpins + (new.pinned < old.pinned)::int;
    new.undoubts := new.undoubts + (new.doubted < old.doubted)::int;
    RETURN new;
END $$;
CREATE TRIGGER taken_back
BEFORE UPDATE OF state, duplicate_of, superseded_by, closed_at, pinned, doubted ON memories
FOR EACH ROW EXECUTE FUNCTION count_taking_back();

-- Notes a change in the outbox. Its arguments are the kind of item, and the column with its id.
CREATE FUNCTION give_notice() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sync_outbox (kind, item_id)
    VALUES (tg_argv[0], coalesce((to_jsonb(new) ->> tg_argv[1])::bigint, 0))
    ON CONFLICT (kind, item_id) DO UPDATE SET serial = sync_outbox.serial + 1;
    RETURN NULL;
END $$;
CREATE TRIGGER project_renamed AFTER UPDATE OF name ON projects FOR EACH ROW
EXECUTE FUNCTION give_notice('project', 'id');
CREATE TRIGGER project_keyed AFTER INSERT ON project_keys FOR EACH ROW
EXECUTE FUNCTION give_notice('project', 'project_id');
CREATE TRIGGER session_added AFTER INSERT ON sessions FOR EACH ROW
EXECUTE FUNCTION give_notice('session', 'id');
CREATE TRIGGER session_changed AFTER UPDATE OF turns, project_id, parent, revision, noted_to, asked_to, confined
ON sessions FOR EACH ROW
EXECUTE FUNCTION give_notice('session', 'id');
CREATE TRIGGER memory_added AFTER INSERT ON memories FOR EACH ROW
EXECUTE FUNCTION give_notice('memory', 'id');
CREATE TRIGGER memory_changed AFTER UPDATE OF
    state, pinned, doubted, duplicate_of, superseded_by, closed_at, revision, unpins, undoubts
ON memories FOR EACH ROW
EXECUTE FUNCTION give_notice('memory', 'id');
CREATE TRIGGER memory_cited AFTER INSERT ON memory_sources FOR EACH ROW
EXECUTE FUNCTION give_notice('memory', 'memory_id');
CREATE TRIGGER memory_kept_apart AFTER INSERT ON kept_apart FOR EACH ROW
EXECUTE FUNCTION give_notice('memory', 'memory_id');
CREATE TRIGGER memory_used AFTER INSERT ON accesses FOR EACH ROW
WHEN (new.kind = 'memory' AND new.reason IN ('opened', 'confirmed'))
EXECUTE FUNCTION give_notice('memory', 'item_id');
CREATE TRIGGER change_made AFTER INSERT OR UPDATE OF undone_at ON changes FOR EACH ROW
WHEN (new.memory_id IS NOT NULL) EXECUTE FUNCTION give_notice('memory', 'memory_id');
CREATE TRIGGER turn_judged AFTER INSERT OR UPDATE OF undone_at ON changes FOR EACH ROW
WHEN (new.turn_id IS NOT NULL) EXECUTE FUNCTION give_notice('turn', 'turn_id');
CREATE TRIGGER ban_added AFTER INSERT ON bans FOR EACH ROW
EXECUTE FUNCTION give_notice('losses');
CREATE TRIGGER tombstone_added AFTER INSERT ON tombstones FOR EACH ROW
EXECUTE FUNCTION give_notice('losses');
CREATE TRIGGER tombstone_renewed AFTER UPDATE ON tombstones FOR EACH ROW
EXECUTE FUNCTION give_notice('losses');
