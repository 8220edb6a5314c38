ALTER TABLE turns ADD COLUMN author TEXT NOT NULL DEFAULT 'agent';
ALTER TABLE turns ADD COLUMN withdrawn INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turns ADD COLUMN declined INTEGER NOT NULL DEFAULT 0;
UPDATE turns SET author = 'person'
WHERE role = 'user' AND session_id IN (SELECT id FROM sessions WHERE parent IS NULL);

ALTER TABLE sessions ADD COLUMN branch TEXT;
ALTER TABLE sessions ADD COLUMN folder TEXT;

-- A fork repeats its parent's turns under their ids.
CREATE INDEX turn_keys_by_source ON turn_keys (source_id);
