-- name: visible
SELECT * FROM given WHERE reader = :reader AND visible = 1;

-- name: to_session
-- Its subagents' readers begin with its own.
SELECT * FROM given WHERE reader >= :reader AND reader < :past ORDER BY id;

-- name: add
-- What it quotes may have been forgotten since it was read.
INSERT INTO given (reader, event, why, at, memory_id, turn_id, text)
SELECT :reader, :event, :why, :at, nullif(:memory_id, 0), nullif(:turn_id, 0), :text
WHERE EXISTS (SELECT 1 FROM memories WHERE id = :memory_id)
    OR EXISTS (SELECT 1 FROM turns WHERE id = :turn_id);

-- name: take_back
DELETE FROM given WHERE reader = :reader AND event = :event;

-- name: hide
UPDATE given SET visible = 0 WHERE reader = :reader AND visible = 1;

-- name: expire
DELETE FROM given WHERE at < :before;
