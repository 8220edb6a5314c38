-- name: of_kind
-- Those that stood at `until`, newest first.
SELECT * FROM memories
WHERE project_id = :project_id AND note_kind = :kind AND at <= :until AND doubted = 0 AND (
    (state || '' IN ('active', 'fading') AND closed_at IS NULL)
    OR (:past = 1 AND state || '' = 'archived' AND closed_at IS NULL)
    OR (state || '' = 'superseded' AND coalesce(
        closed_at, (SELECT s.at FROM memories s WHERE s.id = memories.superseded_by)
    ) > :until)
)
ORDER BY at DESC, id DESC LIMIT :limit;

-- name: done_in
SELECT * FROM memories
WHERE session_id IN (:sessions) AND note_kind || '' = 'done' AND doubted = 0
    AND state || '' IN ('pending', 'active', 'fading', 'archived')
ORDER BY id;

-- name: standing
-- Newest first, however old.
SELECT * FROM memories
WHERE (:everywhere = 1 OR project_id IN (:projects))
    AND coalesce(note_kind, reflection_kind, type) = :stored_as AND doubted = 0
    AND state IN ('pending', 'active', 'fading', 'archived') AND closed_at IS NULL
    AND at BETWEEN :since AND :until
ORDER BY pinned DESC, at DESC, id DESC LIMIT :limit;

-- name: listed
SELECT * FROM memories
WHERE project_id IN (:projects) AND id < :before
    AND (note_kind IS NOT NULL OR type IN ('reflection', 'decision', 'error'))
    AND state NOT IN ('suggested', 'duplicate')
    AND (:ended = 1 OR (state NOT IN ('superseded', 'hidden') AND closed_at IS NULL))
    AND (state <> 'archived' OR closed_at IS NULL OR coalesce(reflection_kind, '') <> 'inherit')
ORDER BY id DESC LIMIT :limit;

-- name: ended_on
-- A writer's closing is dated by the turn that bore on the note, and so tells its session.
-- Only the newest sessions and notes are read, so that a long history costs no more.
WITH there AS (
    SELECT * FROM (
        SELECT id, branch, started_at, last_at FROM sessions WHERE project_id = :project_id
        ORDER BY last_at DESC LIMIT 200
    ) latest
    WHERE branch IN (:branches) AND NOT (id IN (:but))
), ended AS (
    SELECT * FROM memories WHERE state = 'superseded' AND project_id = :project_id
    ORDER BY id DESC LIMIT 300
)
SELECT * FROM ended m
WHERE doubted = 0 AND (
    closed_at IS NULL AND EXISTS (
        SELECT 1 FROM memories successor JOIN there ON there.id = successor.session_id
        WHERE successor.id = m.superseded_by
    )
    OR superseded_by IS NULL AND EXISTS (
        SELECT 1 FROM there
        WHERE m.closed_at BETWEEN there.started_at AND there.last_at
            AND EXISTS (SELECT 1 FROM turns WHERE session_id = there.id AND at = m.closed_at)
    ) AND NOT EXISTS (
        SELECT 1 FROM changes
        WHERE memory_id = m.id AND action = 'close' AND writer = 'person' AND undone_at IS NULL
    )
)
ORDER BY id DESC LIMIT :limit;

-- name: evidence
SELECT memory_id, turn_id FROM memory_sources WHERE memory_id IN (:ids) ORDER BY memory_id, turn_id;

-- name: cover
UPDATE sessions SET noted_to = :turn_id WHERE id = :id AND noted_to < :turn_id;

-- name: unnoted_calls
SELECT t.tool FROM sessions s JOIN turns t ON t.session_id = s.id
WHERE s.id = :id AND t.id > s.noted_to AND t.id > s.reminded_to AND t.form = 'call'
ORDER BY t.id DESC LIMIT :limit;

-- name: remind
UPDATE sessions SET reminded_to = (SELECT max(id) FROM turns WHERE session_id = :id) WHERE id = :id;

-- name: hold
INSERT INTO held_proposals (session_id, at, proposal) VALUES (:session_id, :at, :proposal);

-- name: held
SELECT * FROM held_proposals WHERE session_id = :session_id ORDER BY id;

-- name: release
DELETE FROM held_proposals WHERE id IN (:ids) RETURNING id;

-- name: drop_held
DELETE FROM held_proposals WHERE session_id IN (:sessions);

-- name: drop_all_held
DELETE FROM held_proposals;

-- name: drop_paths
UPDATE memories SET paths = ''
WHERE paths <> '' AND id IN (SELECT memory_id FROM memory_sources WHERE turn_id IN (:turns));

-- name: week
SELECT
    (SELECT CAST(coalesce(sum(tokens), 0) AS BIGINT) FROM spend WHERE day >= :day) AS chat_tokens,
    (SELECT CAST(coalesce(sum(length(m.text)), 0) AS BIGINT)
        FROM changes c JOIN memories m ON m.id = c.memory_id
        WHERE c.writer = 'agent' AND c.action IN ('add', 'replace') AND c.at >= :since) AS agent_characters,
    (SELECT CAST(coalesce(sum(length(text)), 0) AS BIGINT) FROM given WHERE at >= :since)
        AS given_characters,
    count(*) AS sessions, count(nullif(noted_to, 0)) AS covered
FROM sessions WHERE last_at >= :since AND parent IS NULL AND {sessions.is_listed};
