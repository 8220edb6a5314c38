-- name: of_project
SELECT identity, absorbed FROM project_identities WHERE project_id = :id ORDER BY identity;

-- name: projects
SELECT project_id FROM project_identities WHERE identity IN (:identities)
ORDER BY absorbed, identity;

-- name: add_to_project
INSERT INTO project_identities (identity, project_id, absorbed) VALUES (:identity, :id, :absorbed)
ON CONFLICT DO NOTHING;

-- name: absorb
UPDATE project_identities SET project_id = :into, absorbed = 1 WHERE project_id = :id;

-- name: of_memories
SELECT * FROM memory_identities WHERE memory_id IN (:ids) ORDER BY identity;

-- name: memories
SELECT memory_id FROM memory_identities WHERE identity IN (:identities) ORDER BY identity;

-- name: twins
-- The addition keeps the planner on the index of times.
SELECT m.id, i.twin FROM memories m LEFT JOIN memory_identities i ON i.memory_id = m.id
WHERE m.at = :at AND m.project_id + 0 = :project_id AND m.text = :text AND m.type = :type
    AND m.source = :source AND coalesce(m.reflection_kind, m.note_kind, '') = :kind
ORDER BY m.id;

-- name: add_to_memory
INSERT INTO memory_identities (identity, memory_id, twin) VALUES (:identity, :id, :twin)
ON CONFLICT DO NOTHING;

-- name: bury
INSERT INTO tombstones (digest, at)
SELECT identity, 0 FROM memory_identities WHERE memory_id IN (:ids) ON CONFLICT DO NOTHING;
