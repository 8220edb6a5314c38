-- name: outbox
SELECT * FROM sync_outbox ORDER BY kind, item_id;

-- name: notice
INSERT INTO sync_outbox (kind, item_id) VALUES (:kind, 0)
ON CONFLICT (kind, item_id) DO UPDATE SET serial = sync_outbox.serial + 1;

-- name: notice_all
INSERT INTO sync_outbox (kind, item_id)
SELECT kind, id FROM (
    SELECT 'project' AS kind, id FROM projects UNION ALL SELECT 'session', id FROM sessions
    UNION ALL SELECT 'memory', id FROM memories UNION ALL SELECT 'losses', 0
) items WHERE true
ON CONFLICT DO NOTHING;

-- name: clear_notice
DELETE FROM sync_outbox WHERE kind = :kind AND item_id = :item_id AND serial = :serial;

-- name: known_facts
SELECT fact FROM sync_facts WHERE fact IN (:facts);

-- name: add_fact
INSERT INTO sync_facts (fact) VALUES (:fact) ON CONFLICT DO NOTHING;

-- name: drop_facts
DELETE FROM sync_facts;

-- name: files
SELECT * FROM sync_files;

-- name: save_file
INSERT INTO sync_files (name, size, modified, waiting, replaced)
VALUES (:name, :size, :modified, :waiting, :replaced)
ON CONFLICT (name) DO UPDATE SET size = :size, modified = :modified, waiting = :waiting;

-- name: mark_replaced
UPDATE sync_files SET replaced = 1 WHERE name IN (:names);

-- name: drop_files
DELETE FROM sync_files WHERE name IN (:names);

-- name: machines
SELECT * FROM sync_machines ORDER BY heard_at DESC, id;

-- name: save_machine
INSERT INTO sync_machines (id, name, heard_at, problem) VALUES (:id, :name, :heard_at, :problem)
ON CONFLICT (id) DO UPDATE SET name = :name, heard_at = :heard_at, problem = :problem;

-- name: drop_machines
DELETE FROM sync_machines WHERE id IN (:ids);

-- name: loading
SELECT 1 AS found FROM loads WHERE holding <> '';
