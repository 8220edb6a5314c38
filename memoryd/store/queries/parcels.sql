-- name: turns
SELECT t.id, t.session_id, t.source_id, t.at, t.form, t.author, t.withdrawn, t.file,
    coalesce(k.route, '') AS route, coalesce(k.fingerprint, 0) AS fingerprint
FROM turns t LEFT JOIN turn_keys k ON k.session_id = t.session_id AND k.source_id = t.source_id
WHERE t.session_id = :id ORDER BY t.id;

-- name: turns_by_id
SELECT t.id, t.session_id, t.source_id, t.at, t.form, t.author, t.withdrawn, t.file,
    coalesce(k.route, '') AS route, coalesce(k.fingerprint, 0) AS fingerprint
FROM turns t LEFT JOIN turn_keys k ON k.session_id = t.session_id AND k.source_id = t.source_id
WHERE t.id IN (:ids) ORDER BY t.id;

-- name: keys
SELECT source_id, route, fingerprint FROM turn_keys WHERE session_id = :id;

-- name: judged_turns
SELECT id FROM turns t WHERE session_id = :id AND (
    EXISTS (SELECT 1 FROM changes WHERE turn_id = t.id)
    OR EXISTS (SELECT 1 FROM accesses WHERE item_id = t.id AND kind = 'turn' AND reason = 'doubted')
);

-- name: left_to
SELECT left_to FROM sessions WHERE id = :id;

-- name: leave
UPDATE sessions SET left_to = (SELECT max(id) FROM turns WHERE session_id = :id) WHERE id = :id;

-- name: ran_elsewhere
UPDATE sessions SET ran_elsewhere = 1 WHERE id = :id;

-- name: counters
SELECT revision, unpins, undoubts FROM memories WHERE id = :id;

-- name: set_counters
UPDATE memories SET revision = :revision, unpins = :unpins, undoubts = :undoubts WHERE id = :id;

-- name: first_wording
SELECT first_id FROM rewordings WHERE memory_id = :id;

-- name: apart
SELECT other_id FROM kept_apart WHERE memory_id = :id;

-- name: source_ids
SELECT DISTINCT source_id FROM memory_keys WHERE memory_id = :id;

-- name: uses
SELECT DISTINCT at, reason FROM accesses
WHERE item_id = :id AND kind = 'memory' AND reason IN ('opened', 'confirmed') ORDER BY at, reason;
