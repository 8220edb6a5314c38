-- What is kept of each string that was forgotten, to keep it out. See `text/masking.py`.
CREATE TABLE bans (
    length BIGINT NOT NULL,
    sieve BIGINT NOT NULL,
    digest TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (length, digest)
);

-- One row: how many deletions were committed, and after how many the files were last cleared.
CREATE TABLE deletions (
    committed BIGINT NOT NULL,
    scrubbed BIGINT NOT NULL
);
INSERT INTO deletions (committed, scrubbed) VALUES (0, 0);

-- Memories that `edit` made, each with the id of its first wording, which may be gone.
CREATE TABLE rewordings (
    memory_id BIGINT PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    first_id BIGINT NOT NULL
);
CREATE INDEX rewordings_by_first ON rewordings (first_id);

-- Format 1 did not record edits. That of an extracted memory shows in the importance that it
-- copied, which is lower than any other source's default.
WITH RECURSIVE edited (id, importance, first_id) AS (
    SELECT id, importance, id FROM memories WHERE source = 'distillation'
    UNION
    SELECT m.id, m.importance, e.first_id
    FROM memories m JOIN edited e ON m.replaces = e.id AND m.importance = e.importance
    WHERE m.source <> 'distillation'
)
INSERT INTO rewordings (memory_id, first_id) SELECT id, first_id FROM edited WHERE id <> first_id;
INSERT INTO memory_sources (memory_id, turn_id)
SELECT r.memory_id, s.turn_id FROM rewordings r JOIN memory_sources s ON s.memory_id = r.first_id;
