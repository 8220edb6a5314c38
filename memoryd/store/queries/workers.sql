-- name: states
SELECT w.*, (
    SELECT count(*) FROM failures f WHERE f.worker = w.name AND f.set_aside = 1
) AS set_aside
FROM workers w;

-- name: set_paused
INSERT INTO workers (name, paused) VALUES (:name, :paused)
ON CONFLICT (name) DO UPDATE SET paused = excluded.paused;

-- name: ran
INSERT INTO workers (name, last_run) VALUES (:name, :at)
ON CONFLICT (name) DO UPDATE SET last_run = excluded.last_run;

-- name: erred
INSERT INTO workers (name, last_error) VALUES (:name, :error)
ON CONFLICT (name) DO UPDATE SET last_error = excluded.last_error;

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
