-- name: get
SELECT * FROM sessions WHERE id IN (:ids) ORDER BY id;

-- name: known_as
-- An agent's session is the same under any project. Others are known within their project.
SELECT * FROM sessions
WHERE name = :name AND agent = :agent AND (agent <> '' OR project_id = :project_id)
ORDER BY id;

-- name: called
SELECT * FROM sessions WHERE name = :name AND agent = :agent;

-- name: add
INSERT INTO sessions (project_id, agent, name, parent, filed_by)
VALUES (:project_id, :agent, :name, :parent, :filed_by) RETURNING *;

-- name: set_place
UPDATE sessions SET branch = :branch, folder = :folder WHERE id = :id;

-- name: set_parent
UPDATE sessions SET parent = :parent WHERE id = :id;

-- name: last_active
SELECT max(last_at) AS at FROM sessions WHERE agent = :agent AND turns > 0;

-- name: named
SELECT * FROM sessions
WHERE name = :name AND turns > 0 AND (:everywhere = 1 OR project_id IN (:projects))
ORDER BY last_at DESC, id DESC;

-- name: titled
SELECT * FROM sessions s
WHERE (:everywhere = 1 OR project_id IN (:projects)) AND EXISTS (
    SELECT 1 FROM turns WHERE session_id = s.id AND speaker = :speaker AND author = 'harness'
        AND lower(text) = lower(:text)
)
ORDER BY last_at DESC, id DESC;

-- name: beginning
SELECT DISTINCT name FROM sessions
WHERE substr(name, 1, CAST(:length AS INTEGER)) IN (:starts) AND turns > 0
    AND (:everywhere = 1 OR project_id IN (:projects));

-- name: owners
SELECT id, session_id FROM turns WHERE id IN (:turns);

-- name: children
SELECT * FROM sessions
WHERE parent IN (:names) AND agent = :agent
    AND (project_id = :project_id OR (agent <> '' AND filed_by = :filed_by))
ORDER BY id;

-- name: is_listed
-- Codex's approval threads are no work. They have no prompt, and open with a verdict in JSON.
sessions.turns > 0 AND CASE WHEN sessions.agent = 'codex' THEN NOT coalesce((
    SELECT role = 'assistant' AND speaker IS NULL AND substr(text, 1, 1) = '{' FROM turns
    WHERE session_id = sessions.id AND role <> 'tool' ORDER BY id LIMIT 1
), FALSE) ELSE TRUE END

-- name: newest
SELECT * FROM sessions
WHERE {sessions.is_listed} AND started_at <= :until AND (:everywhere = 1 OR project_id IN (:projects))
    AND (:top_level = 0 OR parent IS NULL)
ORDER BY last_at DESC, id DESC LIMIT :limit;

-- name: undistilled
SELECT s.id,
    (SELECT min(t.id) FROM turns t WHERE t.session_id = s.id AND t.id > s.sealed_to) AS turn_id
FROM sessions s
WHERE waiting_tokens > 0 AND id % :lanes = :lane
    AND (waiting_tokens >= :segment_tokens OR quiet_since <= :idle_before OR quiet_since > :future)
ORDER BY last_at DESC, id DESC LIMIT :limit;

-- name: count_undistilled
SELECT count(*) AS count FROM sessions
WHERE waiting_tokens > 0
    AND (waiting_tokens >= :segment_tokens OR quiet_since <= :idle_before OR quiet_since > :future);

-- name: of_turns
SELECT * FROM sessions WHERE id IN (SELECT session_id FROM turns WHERE id IN (:turns)) ORDER BY id;

-- name: make_idle
UPDATE sessions SET quiet_since = 0 WHERE waiting_tokens > 0 AND quiet_since <> 0;

-- name: advance
UPDATE sessions SET distilled_to = :distilled_to, sealed_to = :sealed_to, waiting_tokens = (
    SELECT coalesce(sum(tokens), 0) FROM turns WHERE session_id = :id AND id > :distilled_to
)
WHERE id = :id AND revision = :revision RETURNING id;

-- name: unchanged
UPDATE sessions SET revision = revision WHERE id = :id AND revision = :revision RETURNING id;

-- name: restart
UPDATE sessions SET distilled_to = 0, sealed_to = 0, revision = revision + 1,
    turns = (SELECT count(*) FROM turns WHERE session_id = :id),
    waiting_tokens = (SELECT coalesce(sum(tokens), 0) FROM turns WHERE session_id = :id)
WHERE id = :id;

-- name: set_pressure
UPDATE sessions SET under_pressure = :under_pressure WHERE id = :id;
