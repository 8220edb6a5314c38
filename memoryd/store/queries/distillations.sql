-- name: save
INSERT INTO distillations (
    id, session_id, generation, archived, first_turn, last_turn, started_at, ended_at,
    source_tokens, importance, text, lines, ledger
) VALUES (
    :id, :session_id, :generation, :archived, :first_turn, :last_turn, :started_at, :ended_at,
    :source_tokens, :importance, :text, :lines, :ledger
);

-- name: get
SELECT * FROM distillations WHERE id IN (:ids) ORDER BY first_turn, id;

-- name: unsealed
SELECT id FROM distillations
WHERE session_id = :session_id AND archived = 0 AND generation = 0 AND first_turn > :sealed_to;

-- name: current
SELECT id, generation FROM distillations WHERE session_id IN (:sessions) AND archived = 0
ORDER BY first_turn, id;

-- name: of_sessions
SELECT id FROM distillations WHERE session_id IN (:sessions) ORDER BY id;

-- name: covering
SELECT id FROM distillations
WHERE session_id = :session_id AND first_turn <= :last AND last_turn >= :first;

-- name: until
SELECT id FROM distillations
WHERE session_id IN (:sessions) AND generation = 0 AND ended_at <= :until;

-- name: foldable
SELECT id, CASE WHEN under_pressure = 1 THEN :pressure_threshold ELSE :threshold END AS due
FROM sessions
WHERE unfolded > :keep AND unfolded - :keep
        >= CAST(CASE WHEN under_pressure = 1 THEN :pressure_threshold ELSE :threshold END AS BIGINT)
    AND id NOT IN (SELECT item_id FROM failures WHERE worker = 'consolidation' AND set_aside = 1)
ORDER BY last_at DESC, id DESC;

-- name: archive
UPDATE distillations SET archived = 1 WHERE id IN (:ids) AND archived = 0 RETURNING id;

-- name: remove
DELETE FROM distillations WHERE id IN (:ids);
