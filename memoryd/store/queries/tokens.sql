-- name: add
INSERT INTO tokens (name, digest, read_only, created_at)
VALUES (:name, :digest, :read_only, :created_at) ON CONFLICT DO NOTHING RETURNING name;

-- name: allow
INSERT INTO token_projects (token, project_id) VALUES (:name, :project_id) ON CONFLICT DO NOTHING;

-- name: find
SELECT t.name, t.read_only, t.created_at, p.project_id
FROM tokens t LEFT JOIN token_projects p ON p.token = t.name
WHERE t.digest = :digest ORDER BY p.project_id;

-- name: listed
SELECT t.name, t.read_only, t.created_at, p.project_id
FROM tokens t LEFT JOIN token_projects p ON p.token = t.name ORDER BY t.name, p.project_id;

-- name: remove
DELETE FROM tokens WHERE name = :name;
