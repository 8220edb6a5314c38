-- name: start_sequence
INSERT INTO sqlite_sequence (name, seq)
SELECT :table, 0 WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = :table);

-- name: reserve_ids
UPDATE sqlite_sequence SET seq = seq + :count WHERE name = :table RETURNING seq;

-- name: clear_changes
DELETE FROM passage_changes;

-- name: merge_terms
INSERT INTO passage_terms (passage_terms, rank) VALUES ('merge', :pages);

-- name: rows_written
SELECT total_changes() AS count;

-- name: last_id
SELECT coalesce(max(seq), 0) AS seq FROM sqlite_sequence WHERE name = :table;

-- name: advance_ids
UPDATE sqlite_sequence SET seq = max(seq, :last) WHERE name = :table;
