-- These read backups of every format, so they use only the columns of format 1. They go by names
-- and texts, since ids are given out again after a restore.

-- name: turns
SELECT t.id FROM json_each(:sought) w
JOIN sessions s ON s.name = json_extract(w.value, '$[0]') JOIN turns t ON t.session_id = s.id
WHERE t.text = json_extract(w.value, '$[3]')
    OR (t.source_id = json_extract(w.value, '$[1]') AND abs(t.at - json_extract(w.value, '$[2]')) < 0.001);

-- name: turns_of_sessions
SELECT id FROM turns WHERE session_id IN (
    SELECT s.id FROM json_each(:sought) w
    JOIN sessions s ON s.name = json_extract(w.value, '$[3]') AND s.agent = json_extract(w.value, '$[2]')
    JOIN projects p ON p.id = s.project_id
    WHERE s.agent <> '' OR p.id = json_extract(w.value, '$[0]') OR p.name = json_extract(w.value, '$[1]')
    UNION
    SELECT s.id FROM sessions s JOIN projects p ON p.id = s.project_id WHERE p.name = :project
);

-- name: memories
SELECT m.id FROM memories m JOIN projects p ON p.id = m.project_id
WHERE p.name = :project
    OR (p.id, m.text) IN (SELECT json_extract(value, '$[0]'), json_extract(value, '$[2]') FROM json_each(:sought))
    OR (p.name, m.text) IN (SELECT json_extract(value, '$[1]'), json_extract(value, '$[2]') FROM json_each(:sought));

-- name: distillations
SELECT d.id FROM json_each(:sought) w
JOIN sessions s ON s.name = json_extract(w.value, '$[0]') JOIN distillations d ON d.session_id = s.id
WHERE d.text = json_extract(w.value, '$[1]');

-- name: turn_texts
SELECT id, coalesce(speaker, '') || char(10) || text FROM turns
WHERE text LIKE :pattern ESCAPE '!' OR speaker LIKE :pattern ESCAPE '!';

-- name: memory_texts
SELECT id, text FROM memories WHERE text LIKE :pattern ESCAPE '!';

-- name: distillation_texts
SELECT id, text || ledger FROM distillations WHERE text || ledger LIKE :pattern ESCAPE '!';

-- name: all_turns
SELECT id, text FROM turns;

-- name: all_memories
SELECT id, text FROM memories;

-- name: all_distillations
SELECT id, text FROM distillations;

-- name: anything
SELECT EXISTS (SELECT 1 FROM turns) OR EXISTS (SELECT 1 FROM memories);
