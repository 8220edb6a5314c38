-- name: add
INSERT INTO changes (
    at, writer, action, memory_id, old_id, undone_at, turn_id, was_pinned, was_doubted, machine
) VALUES (
    :at, :writer, :action, :memory_id, :old_id, :undone_at, :turn_id, :was_pinned, :was_doubted,
    :machine
);

-- name: get
SELECT * FROM changes WHERE id = :id;

-- name: of_memories
SELECT * FROM changes WHERE memory_id IN (:ids) OR old_id IN (:ids) ORDER BY id;

-- name: of_turn
SELECT * FROM changes WHERE turn_id = :id ORDER BY id;

-- name: listed
-- To add what was already known changed nothing.
SELECT c.* FROM changes c
LEFT JOIN memories m ON m.id = c.memory_id
LEFT JOIN turns t ON t.id = c.turn_id LEFT JOIN sessions s ON s.id = t.session_id
WHERE c.id < :before AND (:everywhere = 1 OR coalesce(m.project_id, s.project_id) IN (:projects))
    AND (c.action <> 'add' OR m.state <> 'duplicate')
ORDER BY c.id DESC LIMIT :limit;

-- name: mark_undone
UPDATE changes SET undone_at = :at WHERE id = :id;
