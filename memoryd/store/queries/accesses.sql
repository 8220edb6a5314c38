-- name: add
INSERT INTO accesses (kind, item_id, reason, at) VALUES (:kind, :item_id, :reason, :at);

-- name: take_back
DELETE FROM accesses WHERE id = (
    SELECT max(id) FROM accesses
    WHERE item_id = :item_id AND kind = :kind AND reason = :reason AND at = :at
);

-- name: uses
SELECT kind, item_id, count(*) AS count FROM accesses WHERE item_id IN (:ids) AND reason <> 'doubted'
GROUP BY item_id, kind;

-- name: doubted_turns
SELECT item_id FROM accesses WHERE item_id IN (:ids) AND kind = 'turn' AND reason = 'doubted';

-- name: clear_doubt
DELETE FROM accesses WHERE item_id = :item_id AND kind = 'turn' AND reason = 'doubted';

-- name: remove
DELETE FROM accesses WHERE kind = :kind AND item_id IN (:ids);
