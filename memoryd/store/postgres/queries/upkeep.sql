-- name: lock
-- The database's write lock. It is released when the transaction or the connection ends.
SELECT pg_advisory_xact_lock(hashtext('memoryd writes'));

-- name: reserve_ids
SELECT nextval(pg_get_serial_sequence(:table, 'id')) AS id FROM generate_series(1, :count::bigint)
ORDER BY id;

-- name: last_id
SELECT coalesce(pg_sequence_last_value(pg_get_serial_sequence(:table, 'id')::regclass), 0) AS id;

-- name: advance_ids
SELECT setval(pg_get_serial_sequence(:table, 'id'), :last);

-- name: exists
SELECT to_regclass(:name) IS NOT NULL AS present;

-- name: start_format
CREATE TABLE IF NOT EXISTS memoryd_format (version BIGINT PRIMARY KEY);

-- name: format
SELECT coalesce(max(version), 0) AS version FROM memoryd_format;

-- name: set_format
INSERT INTO memoryd_format (version) VALUES (:version);

-- name: invalid_indexes
SELECT indexrelid::regclass::text AS name FROM pg_index
WHERE NOT indisvalid AND pg_table_is_visible(indrelid);
