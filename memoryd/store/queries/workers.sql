-- name: states
SELECT w.*, (
    SELECT count(*) FROM failures f WHERE f.worker = w.name AND f.set_aside = 1
) AS set_aside
FROM workers w;

-- name: set_paused
UPDATE workers SET paused = :paused WHERE name = :name;

-- name: ran
UPDATE workers SET last_run = :at WHERE name = :name;

-- name: erred
UPDATE workers SET last_error = :error WHERE name = :name;

-- name: fail
INSERT INTO failures (worker, kind, item_id, attempts, set_aside, error)
VALUES (:worker, :kind, :item_id, 1, CASE WHEN :max_attempts <= 1 THEN 1 ELSE 0 END, :error)
ON CONFLICT (worker, kind, item_id) DO UPDATE SET
    attempts = failures.attempts + 1,
    set_aside = CASE WHEN failures.attempts + 1 >= :max_attempts THEN 1 ELSE 0 END,
    error = :error
RETURNING attempts;

-- name: succeed
DELETE FROM failures WHERE worker = :worker AND kind = :kind AND item_id IN (:ids);

-- name: set_aside
SELECT * FROM failures WHERE set_aside = 1 ORDER BY worker, kind, item_id LIMIT :limit;

-- name: retry
DELETE FROM failures WHERE set_aside = 1 AND worker = :worker RETURNING kind, item_id;
