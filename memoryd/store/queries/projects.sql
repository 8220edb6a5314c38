-- name: named
SELECT id, name, 0 AS alias FROM projects WHERE name = :name
UNION ALL
SELECT p.id, p.name, 1 FROM project_keys k JOIN projects p ON p.id = k.project_id
WHERE k.key = :alias
ORDER BY alias LIMIT 1;

-- name: names
SELECT id, name, 'name:' || name AS key FROM projects
UNION ALL
SELECT p.id, p.name, k.key FROM project_keys k JOIN projects p ON p.id = k.project_id
WHERE substr(k.key, 1, 5) = 'name:';

-- name: get
SELECT * FROM projects WHERE id = :id;

-- name: in_use
SELECT * FROM projects p
WHERE EXISTS (SELECT 1 FROM sessions WHERE project_id = p.id)
    OR EXISTS (SELECT 1 FROM memories WHERE project_id = p.id)
ORDER BY id DESC;

-- name: sharing_keys
SELECT p.id, p.name, k.key FROM projects p JOIN project_keys k ON k.project_id = p.id
WHERE p.id IN (SELECT project_id FROM project_keys WHERE key IN (:keys))
ORDER BY p.id;

-- name: keys
SELECT key FROM project_keys WHERE project_id = :id ORDER BY key;

-- name: add
INSERT INTO projects (name) VALUES (:name) RETURNING *;

-- name: add_key
INSERT INTO project_keys (key, project_id) VALUES (:key, :id) ON CONFLICT DO NOTHING;

-- name: drop_key
DELETE FROM project_keys WHERE key = :key;

-- name: rename
UPDATE projects SET name = :name WHERE id = :id;

-- name: move_sessions
UPDATE sessions SET project_id = :into WHERE project_id = :id;

-- name: move_memories
UPDATE memories SET project_id = :into WHERE project_id = :id;

-- name: move_memory_keys
INSERT INTO memory_keys (project_id, source_id, memory_id)
SELECT :into, source_id, memory_id FROM memory_keys WHERE project_id = :id ON CONFLICT DO NOTHING;

-- name: move_passages
UPDATE passages SET project_id = :into WHERE project_id = :id;

-- name: move_next_passages
UPDATE passages SET project_id = :into
WHERE id IN (SELECT id FROM passages WHERE project_id = :id AND id > :after ORDER BY id LIMIT :n)
RETURNING id;

-- name: move_session
UPDATE sessions SET project_id = :into WHERE id = :id;

-- name: move_session_memories
-- One that is tied to another memory stays with that.
UPDATE memories SET project_id = :into
WHERE session_id = :id AND project_id = :project_id
    AND coalesce(duplicate_of, replaces, superseded_by) IS NULL
    AND id NOT IN (SELECT memory_id FROM conflicts)
    AND NOT EXISTS (
        SELECT 1 FROM memories other
        WHERE other.project_id = :project_id
            AND memories.id IN (other.duplicate_of, other.replaces, other.superseded_by)
    );

-- name: move_session_memory_keys
INSERT INTO memory_keys (project_id, source_id, memory_id)
SELECT :into, k.source_id, k.memory_id FROM memory_keys k JOIN memories m ON m.id = k.memory_id
WHERE k.project_id = :project_id AND m.session_id = :id AND m.project_id = :into
ON CONFLICT DO NOTHING;

-- name: move_session_passages
UPDATE passages SET project_id = :into
WHERE id IN (
    SELECT p.id FROM turns t JOIN passages p ON p.item_id = t.id AND p.kind = 'turn'
    WHERE t.session_id = :id
    UNION ALL
    SELECT p.id FROM distillations d JOIN passages p ON p.item_id = d.id AND p.kind = 'distillation'
    WHERE d.session_id = :id
    UNION ALL
    SELECT p.id FROM memories m JOIN passages p ON p.item_id = m.id AND p.kind = 'memory'
    WHERE m.session_id = :id AND m.project_id = :into
);

-- name: session_folders
-- A named token's folders are on other machines, and say nothing of those on this one.
SELECT DISTINCT folder FROM sessions WHERE project_id = :id AND folder IS NOT NULL AND filed_by = 0;

-- name: worked_on_from
SELECT DISTINCT k.project_id AS id FROM project_keys k
WHERE substr(k.key, 1, CAST(:length AS INTEGER)) = :below AND EXISTS (
    SELECT 1 FROM sessions s WHERE s.project_id = k.project_id AND s.folder = :folder AND s.filed_by = 0
)
ORDER BY id;

-- name: drop_keys
DELETE FROM project_keys WHERE project_id = :id;

-- name: drop
DELETE FROM projects WHERE id = :id;

-- name: is_counted
-- A suggestion is no memory, and stays none when it lapses and is archived.
state NOT IN ('duplicate', 'superseded', 'hidden', 'suggested')
    AND (state <> 'archived' OR closed_at IS NULL OR coalesce(reflection_kind, '') <> 'inherit')

-- name: summaries
SELECT p.id, p.name, coalesce(s.sessions, 0) AS sessions, coalesce(s.turns, 0) AS turns,
    coalesce(m.memories, 0) AS memories,
    CASE WHEN m.at IS NULL OR s.at > m.at THEN s.at ELSE m.at END AS last_at
FROM projects p
LEFT JOIN (
    SELECT project_id, count(*) FILTER (WHERE {sessions.is_listed}) AS sessions,
        CAST(sum(turns) AS BIGINT) AS turns, max(last_at) AS at
    FROM sessions WHERE turns > 0 GROUP BY project_id
) s ON s.project_id = p.id
LEFT JOIN (
    SELECT project_id, count(*) AS memories, max(at) AS at FROM memories
    WHERE {projects.is_counted}
    GROUP BY project_id
) m ON m.project_id = p.id
ORDER BY p.name;

-- name: growth
-- SQLite's cast truncates and PostgreSQL's rounds, so a second is taken off where it rounded up.
SELECT (CAST(at AS BIGINT) - CASE WHEN CAST(at AS BIGINT) > at THEN 1 ELSE 0 END) / 86400
        AS day_number,
    min(at) AS first_at, max(at) AS last_at,
    CAST(sum(turns) AS BIGINT) AS turns, CAST(sum(memories) AS BIGINT) AS memories
FROM (
    SELECT t.at, 1 AS turns, 0 AS memories
    FROM turns t JOIN sessions s ON s.id = t.session_id
    WHERE :everywhere = 1 OR s.project_id IN (:projects)
    UNION ALL
    SELECT at, 0, 1 FROM memories
    WHERE {projects.is_counted}
        AND (:everywhere = 1 OR project_id IN (:projects))
) added
GROUP BY day_number ORDER BY day_number;

-- name: all_keys
SELECT * FROM project_keys ORDER BY key;

-- name: counts
SELECT
    (SELECT CAST(coalesce(sum(turns), 0) AS BIGINT) FROM sessions) AS turns,
    (SELECT count(*) FROM memories WHERE {projects.is_counted}) AS memories,
    (SELECT count(*) FROM distillations) AS distillations,
    (SELECT count(*) FROM sessions WHERE {sessions.is_listed}) AS sessions,
    (SELECT count(*) FROM projects WHERE name <> 'global') AS projects;

-- name: counts_in
WITH own AS (SELECT id, turns FROM sessions WHERE project_id IN (:projects))
SELECT
    (SELECT CAST(coalesce(sum(turns), 0) AS BIGINT) FROM own) AS turns,
    (SELECT count(*) FROM memories WHERE {projects.is_counted} AND project_id IN (:projects)) AS memories,
    (SELECT count(*) FROM distillations d JOIN own ON own.id = d.session_id) AS distillations,
    (SELECT count(*) FROM sessions WHERE project_id IN (:projects) AND {sessions.is_listed}) AS sessions,
    (SELECT count(*) FROM projects WHERE name <> 'global' AND id IN (:projects)) AS projects;
