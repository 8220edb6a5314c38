-- name: add
INSERT INTO gateway_marks (mark, session_id, node) VALUES (:mark, :session_id, :node)
ON CONFLICT (mark) DO UPDATE SET session_id = excluded.session_id, node = excluded.node;

-- name: find
SELECT m.mark, m.node, s.name AS session, p.name AS project
FROM gateway_marks m JOIN sessions s ON s.id = m.session_id JOIN projects p ON p.id = s.project_id
WHERE m.mark IN (:marks);

-- name: delivered
SELECT source_id FROM turn_keys WHERE session_id IN (:sessions) AND route = :route;
