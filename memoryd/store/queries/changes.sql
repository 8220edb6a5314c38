-- name: add
INSERT INTO changes (at, writer, action, memory_id, old_id)
VALUES (:at, :writer, :action, :memory_id, :old_id);

-- name: of_memories
SELECT * FROM changes WHERE memory_id IN (:ids) OR old_id IN (:ids) ORDER BY id;

-- name: mark_undone
UPDATE changes SET undone_at = :at WHERE id = :id;
