-- name: known_ids
SELECT source_id FROM turn_keys WHERE session_id IN (:sessions) AND source_id IN (:source_ids);

-- name: deliveries
SELECT fingerprint, route, count(*) AS count FROM turn_keys
WHERE session_id = :session_id AND fingerprint IN (:fingerprints)
GROUP BY fingerprint, route;

-- name: routes
SELECT DISTINCT route FROM turn_keys WHERE session_id = :session_id;

-- name: spans_of_routes
SELECT k.route, min(t.at) AS first_at, max(t.at) AS last_at FROM turns t
JOIN turn_keys k ON k.session_id = t.session_id AND k.source_id = t.source_id
WHERE t.session_id = :session_id GROUP BY k.route;

-- name: add_key
INSERT INTO turn_keys (session_id, source_id, route, fingerprint)
VALUES (:session_id, :source_id, :route, :fingerprint);

-- name: extend_session
UPDATE sessions SET
    started_at = CASE WHEN turns = 0 OR :first_at < started_at THEN :first_at ELSE started_at END,
    last_at = CASE WHEN turns = 0 OR :last_at > last_at THEN :last_at ELSE last_at END,
    quiet_since = :quiet_since,
    turns = turns + :turns,
    passages = passages + :passages,
    waiting_tokens = waiting_tokens + :tokens
WHERE id = :id RETURNING passages;

-- name: add
INSERT INTO turns (
    id, session_id, source_id, role, form, at, speaker, tool, call_id, failed, tokens, file, text,
    author, withdrawn, declined
) VALUES (
    :id, :session_id, :source_id, :role, :form, :at, :speaker, :tool, :call_id, :failed, :tokens,
    :file, :text, :author, :withdrawn, :declined
);

-- name: get
SELECT * FROM turns WHERE id IN (:ids) ORDER BY id;

-- name: results
SELECT id, call_id FROM turns
WHERE session_id = :session_id AND form = 'result' AND call_id IN (:call_ids);

-- name: last_calls
SELECT * FROM turns
WHERE id IN (SELECT id FROM turns WHERE session_id IN (:sessions) ORDER BY id DESC LIMIT 100)
    AND form = 'call' AND text LIKE :pattern;

-- name: before
SELECT * FROM turns WHERE session_id = :session_id AND id < :id ORDER BY id DESC LIMIT :limit;

-- name: after
SELECT * FROM turns WHERE session_id = :session_id AND id > :id ORDER BY id LIMIT :limit;

-- name: sizes_after
SELECT id, tokens FROM turns WHERE session_id = :session_id AND id > :id ORDER BY id LIMIT :limit;

-- name: newest_sizes
SELECT id, tokens FROM turns WHERE session_id IN (:sessions) AND at <= :until
ORDER BY at DESC, id DESC LIMIT :limit;

-- name: openings
SELECT s.id, (
    SELECT substr(text, 1, 400) FROM turns WHERE session_id = s.id AND role <> 'tool'
    ORDER BY id LIMIT 1
) AS text
FROM sessions s WHERE s.id IN (:sessions);

-- name: last_file
SELECT file FROM turns WHERE session_id = :session_id AND file IS NOT NULL ORDER BY id DESC LIMIT 1;

-- name: titles
SELECT session_id, text FROM turns
WHERE session_id IN (:sessions) AND speaker = :speaker AND author = 'harness' ORDER BY id;

-- name: remove
DELETE FROM turns WHERE id IN (:ids);

-- name: keys
-- Turns have no index on source_id, so they are gathered once and not sought for each key.
WITH t AS MATERIALIZED (
    SELECT id, session_id, source_id, at FROM turns
    WHERE session_id IN (:sessions) AND source_id IN (:source_ids)
)
SELECT k.source_id, k.route, k.fingerprint, s.former_keys, t.id AS turn_id, t.at FROM turn_keys k
JOIN sessions s ON s.id = k.session_id
LEFT JOIN t ON t.session_id = k.session_id AND t.source_id = k.source_id
WHERE k.session_id IN (:sessions) AND k.source_id IN (:source_ids);

-- name: twins
SELECT k.source_id, k.route, k.fingerprint, s.former_keys, t.id AS turn_id, t.at FROM turn_keys k
JOIN sessions s ON s.id = k.session_id
JOIN turns t ON t.session_id = k.session_id AND t.source_id = k.source_id
WHERE k.session_id = :session_id AND k.fingerprint IN (:fingerprints);

-- name: sessions_sharing
SELECT * FROM sessions
WHERE id IN (SELECT session_id FROM turn_keys WHERE source_id IN (:source_ids))
    AND id <> :id AND agent = :agent AND project_id = :project_id;

-- name: withdraw
UPDATE turns SET withdrawn = 1 WHERE id IN (:ids) AND withdrawn = 0 RETURNING id;

-- name: tagged_prompts
SELECT * FROM turns
WHERE session_id = :session_id AND author = 'person' AND substr(text, 1, 1) = '<';

-- name: disown
UPDATE turns SET author = :author, role = 'assistant', speaker = :author
WHERE id IN (:ids) AND author = 'person' RETURNING id;
