-- name: add
INSERT INTO accesses (kind, item_id, reason, at) VALUES (:kind, :item_id, :reason, :at);

-- name: uses
SELECT kind, item_id, count(*) AS count FROM accesses WHERE item_id IN (:ids)
GROUP BY item_id, kind;

-- name: remove
DELETE FROM accesses WHERE kind = :kind AND item_id IN (:ids);
