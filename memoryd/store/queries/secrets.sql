-- name: turn_texts
SELECT id, text FROM turns WHERE id IN (:ids) ORDER BY id;

-- name: memory_texts
SELECT id, text FROM memories WHERE id IN (:ids) ORDER BY id;

-- name: distillation_texts
SELECT id, text FROM distillations WHERE id IN (:ids) ORDER BY id;

-- name: edit_texts
SELECT id, body AS text FROM edits WHERE id > :after ORDER BY id LIMIT :limit;

-- name: set_memory
UPDATE memories SET text = :text WHERE id = :id;

-- name: drop_given
DELETE FROM given WHERE memory_id IN (:ids);
