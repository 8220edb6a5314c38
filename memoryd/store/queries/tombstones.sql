-- name: listed
SELECT digest, at FROM tombstones ORDER BY digest;

-- name: first
SELECT digest FROM tombstones LIMIT 1;

-- name: among
SELECT digest, at FROM tombstones WHERE digest IN (:digests);

-- name: deliveries
SELECT t.id, t.session_id, t.source_id, t.at, k.fingerprint FROM turns t
LEFT JOIN turn_keys k ON k.session_id = t.session_id AND k.source_id = t.source_id
WHERE t.id IN (:ids) ORDER BY t.id;

-- name: session_prints
SELECT t.id, t.session_id, k.fingerprint FROM turns t
JOIN turn_keys k ON k.session_id = t.session_id AND k.source_id = t.source_id
WHERE t.session_id IN (:sessions);

-- name: project_names
SELECT 'name:' || name AS key FROM projects WHERE id = :id
UNION
SELECT key FROM project_keys
WHERE project_id = :id AND (substr(key, 1, 5) = 'name:' OR substr(key, 1, 7) = 'remote:')
UNION
SELECT 'identity:' || identity FROM project_identities WHERE project_id = :id;

-- name: distillations
SELECT id, session_id, text FROM distillations WHERE id IN (:ids) ORDER BY id;

-- name: tokens
SELECT name, digest FROM tokens;
