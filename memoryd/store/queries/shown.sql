-- name: to
SELECT memory_id FROM shown WHERE reader = :reader;

-- name: add
INSERT INTO shown (reader, memory_id, event, at) VALUES (:reader, :memory_id, :event, :at)
ON CONFLICT DO NOTHING;

-- name: take_back
DELETE FROM shown WHERE reader = :reader AND event = :event;

-- name: reset
DELETE FROM shown WHERE reader = :reader;

-- name: expire
DELETE FROM shown WHERE at < :before;
