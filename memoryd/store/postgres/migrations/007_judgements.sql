-- Memories that are both true, and so are never merged or linked. Each pair is held both ways.
CREATE TABLE kept_apart (
    memory_id BIGINT NOT NULL REFERENCES memories ON DELETE CASCADE,
    other_id BIGINT NOT NULL REFERENCES memories ON DELETE CASCADE,
    PRIMARY KEY (memory_id, other_id)
);
CREATE INDEX kept_apart_by_other ON kept_apart (other_id);

-- Only `unmerge` leaves two equal memories standing.
INSERT INTO kept_apart (memory_id, other_id)
SELECT m.id, o.id FROM memories m
JOIN memories o ON o.normal_hash = m.normal_hash AND o.project_id = m.project_id AND o.id <> m.id
WHERE m.normal_hash <> 0 AND o.type = m.type
    AND coalesce(o.reflection_kind, '') = coalesce(m.reflection_kind, '')
    AND m.state IN ('active', 'fading', 'archived') AND o.state IN ('active', 'fading', 'archived');

-- Whether a chat model has been asked about it.
ALTER TABLE memories ADD COLUMN judged BIGINT NOT NULL DEFAULT 0;
ALTER TABLE conflicts ADD COLUMN judged BIGINT NOT NULL DEFAULT 0;
ALTER TABLE handoffs ADD COLUMN judged BIGINT NOT NULL DEFAULT 0;
