-- name: read_project
SELECT * FROM projects WHERE id > :after AND id <= :projects ORDER BY id LIMIT :limit;

-- name: read_project_key
SELECT * FROM project_keys WHERE (project_id, key) > (:after, :then) AND project_id <= :projects
ORDER BY project_id, key LIMIT :limit;

-- name: read_session
SELECT * FROM sessions WHERE id > :after AND id <= :sessions ORDER BY id LIMIT :limit;

-- name: read_turn
SELECT * FROM turns WHERE id > :after AND id <= :turns ORDER BY id LIMIT :limit;

-- name: read_turn_key
-- The key of a turn that came too late for the export would keep that turn out for good.
SELECT * FROM turn_keys k
WHERE (session_id, source_id) > (:after, :then) AND session_id <= :sessions AND NOT EXISTS (
    SELECT 1 FROM turns t
    WHERE t.session_id = k.session_id AND t.id > :turns AND t.source_id = k.source_id
)
ORDER BY session_id, source_id LIMIT :limit;

-- name: read_memory
SELECT * FROM memories WHERE id > :after AND id <= :memories ORDER BY id LIMIT :limit;

-- name: read_memory_link
SELECT id, duplicate_of, replaces, superseded_by FROM memories
WHERE id > :after AND id <= :memories
    AND coalesce(duplicate_of, replaces, superseded_by) IS NOT NULL
ORDER BY id LIMIT :limit;

-- name: read_memory_key
SELECT * FROM memory_keys WHERE (project_id, source_id) > (:after, :then) AND memory_id <= :memories
ORDER BY project_id, source_id LIMIT :limit;

-- name: read_memory_source
SELECT * FROM memory_sources WHERE (memory_id, turn_id) > (:after, :then) AND memory_id <= :memories
ORDER BY memory_id, turn_id LIMIT :limit;

-- name: read_rewording
SELECT * FROM rewordings WHERE (memory_id, first_id) > (:after, :then) AND memory_id <= :memories
ORDER BY memory_id LIMIT :limit;

-- name: read_change
SELECT * FROM changes WHERE id > :after AND (memory_id <= :memories OR turn_id <= :turns)
ORDER BY id LIMIT :limit;

-- name: read_ban
SELECT * FROM bans WHERE (length, digest) > (:after, :then) ORDER BY length, digest LIMIT :limit;

-- name: read_tombstone
SELECT * FROM tombstones WHERE digest > :after ORDER BY digest LIMIT :limit;

-- name: read_conflict
SELECT * FROM conflicts WHERE (memory_id, other_id) > (:after, :then) AND memory_id <= :memories
ORDER BY memory_id, other_id LIMIT :limit;

-- name: read_kept_apart
SELECT * FROM kept_apart WHERE (memory_id, other_id) > (:after, :then) AND memory_id <= :memories
ORDER BY memory_id, other_id LIMIT :limit;

-- name: read_distillation
-- Late ones are included: they show which sessions moved on after their line was written.
SELECT * FROM distillations WHERE id > :after AND session_id + 0 <= :sessions
ORDER BY id LIMIT :limit;

-- name: read_access
SELECT * FROM accesses WHERE id > :after AND id <= :accesses ORDER BY id LIMIT :limit;

-- name: read_token
SELECT * FROM tokens WHERE name > :name ORDER BY name LIMIT :limit;

-- name: read_token_project
SELECT * FROM token_projects WHERE (token, project_id) > (:token, :project_id)
ORDER BY token, project_id LIMIT :limit;

-- name: read_mark
SELECT * FROM gateway_marks WHERE mark > :mark ORDER BY mark LIMIT :limit;

-- name: read_edit
SELECT conversation, length, anchor, kind, at, body FROM edits
WHERE (conversation, length, anchor, kind) > (:conversation, :length, :anchor, :kind)
ORDER BY conversation, length, anchor, kind LIMIT :limit;

-- name: read_spend
SELECT * FROM spend WHERE day > :day ORDER BY day LIMIT :limit;

-- name: read_pause
-- A worker that has never run has no row, which means the same as one that is not paused.
SELECT name, paused FROM workers WHERE paused = 1 AND name > :name ORDER BY name LIMIT :limit;

-- name: write_project
INSERT INTO projects (id, name) VALUES (:id, :name) ON CONFLICT DO NOTHING;

-- name: write_project_key
INSERT INTO project_keys (key, project_id) VALUES (:key, :project_id) ON CONFLICT DO NOTHING;

-- name: write_session
INSERT INTO sessions (
    id, project_id, agent, name, parent, started_at, last_at, quiet_since, turns, waiting_tokens,
    distilled_to, sealed_to, revision, under_pressure, filed_by, branch, folder, former_keys,
    noted_to, asked_to, left_to, ran_elsewhere
) VALUES (
    :id, :project_id, :agent, :name, :parent, :started_at, :last_at, :quiet_since, :turns,
    :waiting_tokens, :distilled_to, :sealed_to, :revision, :under_pressure, :filed_by,
    :branch, :folder, :former_keys, :noted_to, :asked_to, :left_to, :ran_elsewhere
) ON CONFLICT DO NOTHING;

-- name: write_turn
INSERT INTO turns (
    id, session_id, source_id, role, form, at, speaker, tool, call_id, failed, tokens, file, text,
    author, withdrawn, declined
) VALUES (
    :id, :session_id, :source_id, :role, :form, :at, :speaker, :tool, :call_id, :failed, :tokens,
    :file, :text, coalesce(:author, (
        SELECT 'person' FROM sessions WHERE id = :session_id AND parent IS NULL AND :role = 'user'
    ), 'agent'), :withdrawn, :declined
) ON CONFLICT DO NOTHING;

-- name: write_turn_key
INSERT INTO turn_keys (session_id, source_id, route, fingerprint)
VALUES (:session_id, :source_id, :route, :fingerprint) ON CONFLICT DO NOTHING;

-- name: write_memory
INSERT INTO memories (
    id, project_id, session_id, type, reflection_kind, source, state, importance, at, pinned,
    doubted, fallback, similarity, closed_at, normal_hash, signature_hash, text, judged,
    written_by, note_kind, branch, paths, revision, unpins, undoubts, demoted_at, announced
) VALUES (
    :id, :project_id, :session_id, :type, :reflection_kind, :source, :state, :importance, :at,
    :pinned, :doubted, :fallback, :similarity, :closed_at, :normal_hash, :signature_hash, :text,
    :judged, :written_by, :note_kind, :branch, :paths, :revision, :unpins, :undoubts, :demoted_at, :announced
) ON CONFLICT DO NOTHING;

-- name: write_memory_link
-- A memory that was merged or superseded after its line was written stays as that line has it.
UPDATE memories SET
    replaces = (SELECT id FROM memories WHERE id = :replaces),
    duplicate_of = CASE WHEN state IN ('duplicate', 'superseded', 'hidden')
        THEN (SELECT id FROM memories WHERE id = :duplicate_of) END,
    superseded_by = CASE WHEN state IN ('duplicate', 'superseded', 'hidden')
        THEN (SELECT id FROM memories WHERE id = :superseded_by) END
WHERE id = :id;

-- name: write_memory_key
INSERT INTO memory_keys (project_id, source_id, memory_id)
VALUES (:project_id, :source_id, :memory_id) ON CONFLICT DO NOTHING;

-- name: write_memory_source
INSERT INTO memory_sources (memory_id, turn_id)
SELECT m.id, t.id FROM memories m, turns t WHERE m.id = :memory_id AND t.id = :turn_id
ON CONFLICT DO NOTHING;

-- name: write_rewording
INSERT INTO rewordings (memory_id, first_id)
SELECT id, :first_id FROM memories WHERE id = :memory_id ON CONFLICT DO NOTHING;

-- name: write_change
INSERT INTO changes (
    at, writer, action, memory_id, old_id, undone_at, turn_id, was_pinned, was_doubted, machine
)
SELECT :at, :writer, :action, memory_id, (SELECT id FROM memories WHERE id = :old_id), :undone_at,
    turn_id, :was_pinned, :was_doubted, :machine
FROM (
    SELECT (SELECT id FROM memories WHERE id = :memory_id) AS memory_id,
        (SELECT id FROM turns WHERE id = :turn_id) AS turn_id
) loaded
WHERE coalesce(memory_id, turn_id) IS NOT NULL;

-- name: write_ban
INSERT INTO bans (length, sieve, digest) VALUES (:length, :sieve, :digest) ON CONFLICT DO NOTHING;

-- name: write_tombstone
INSERT INTO tombstones (digest, at) VALUES (:digest, :at)
ON CONFLICT (digest) DO UPDATE SET at = excluded.at WHERE excluded.at > tombstones.at;

-- name: write_conflict
INSERT INTO conflicts (memory_id, other_id, judged)
SELECT m.id, o.id, :judged FROM memories m, memories o WHERE m.id = :memory_id AND o.id = :other_id
ON CONFLICT DO NOTHING;

-- name: write_kept_apart
INSERT INTO kept_apart (memory_id, other_id)
SELECT m.id, o.id FROM memories m, memories o WHERE m.id = :memory_id AND o.id = :other_id
ON CONFLICT DO NOTHING;

-- name: write_access
INSERT INTO accesses (id, kind, item_id, reason, at) VALUES (:id, :kind, :item_id, :reason, :at)
ON CONFLICT DO NOTHING;

-- name: write_token
INSERT INTO tokens (name, digest, read_only, created_at)
VALUES (:name, :digest, :read_only, :created_at);

-- name: write_token_project
INSERT INTO token_projects (token, project_id) VALUES (:token, :project_id);

-- name: write_mark
INSERT INTO gateway_marks (mark, session_id, node) VALUES (:mark, :session_id, :node);

-- name: write_edit
INSERT INTO edits (conversation, kind, length, anchor, at, body)
VALUES (:conversation, :kind, :length, :anchor, :at, :body);

-- name: write_spend
INSERT INTO spend (day, tokens) VALUES (:day, :tokens);

-- name: write_pause
INSERT INTO workers (name, paused) VALUES (:name, :paused)
ON CONFLICT (name) DO UPDATE SET paused = excluded.paused;

-- name: add_passages
UPDATE sessions SET passages = passages + :passages WHERE id = :id RETURNING passages, project_id;

-- name: occupied
SELECT 1 AS found WHERE EXISTS (SELECT 1 FROM sessions) OR EXISTS (SELECT 1 FROM memories)
    OR EXISTS (SELECT 1 FROM memory_keys) OR EXISTS (SELECT 1 FROM projects WHERE name <> 'global')
    OR EXISTS (SELECT 1 FROM loads WHERE holding <> '') OR EXISTS (SELECT 1 FROM bans);

-- name: progress
SELECT * FROM loads WHERE digest = :digest;

-- name: begin
INSERT INTO loads (digest, lines, last_turn, holding) VALUES (:digest, 0, :last_turn, :holding);

-- name: advance
UPDATE loads SET lines = :lines WHERE digest = :digest;

-- name: finish
UPDATE loads SET holding = '' WHERE digest = :digest;

-- name: recount
UPDATE sessions SET
    turns = (SELECT count(*) FROM turns WHERE session_id = sessions.id),
    waiting_tokens = (
        SELECT coalesce(sum(tokens), 0) FROM turns
        WHERE session_id = sessions.id AND id > sessions.distilled_to
    )
WHERE turns <> (SELECT count(*) FROM turns WHERE session_id = sessions.id);

-- name: sessions_out_of_step
SELECT id FROM sessions s
WHERE distilled_to > :last_turn OR EXISTS (
    SELECT 1 FROM distillations d WHERE d.session_id = s.id AND d.last_turn > s.distilled_to
);

-- name: stranded_memories
SELECT * FROM memories
WHERE (state = 'duplicate' AND duplicate_of IS NULL)
    OR (state = 'superseded' AND superseded_by IS NULL AND closed_at IS NULL);
