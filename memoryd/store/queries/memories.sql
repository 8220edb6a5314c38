-- name: add
INSERT INTO memories (
    project_id, session_id, type, reflection_kind, source, state, importance, at, pinned, doubted,
    fallback, replaces, text, written_by, note_kind, branch, paths
) VALUES (
    :project_id, :session_id, :type, :reflection_kind, :source, :state, :importance, :at, :pinned,
    :doubted, :fallback, :replaces, :text, :written_by, :note_kind, :branch, :paths
) RETURNING *;

-- name: known_as
SELECT memory_id FROM memory_keys WHERE project_id = :project_id AND source_id = :source_id;

-- name: keys
SELECT source_id, memory_id FROM memory_keys WHERE project_id = :project_id AND source_id LIKE :pattern;

-- name: drop_keys
DELETE FROM memory_keys WHERE project_id = :project_id AND source_id IN (:source_ids);

-- name: rules
SELECT * FROM memories WHERE reflection_kind = 'inherit' AND project_id = :project_id ORDER BY id;

-- name: add_key
INSERT INTO memory_keys (project_id, source_id, memory_id) VALUES (:project_id, :source_id, :id);

-- name: written
SELECT m.id, m.text, k.source_id FROM memory_keys k JOIN memories m ON m.id = k.memory_id
WHERE k.project_id IN (:projects) AND k.source_id LIKE :pattern
    AND m.source = 'import' AND m.pinned = 0;

-- name: harvested
SELECT m.*, (SELECT max(turn_id) FROM memory_sources WHERE memory_id = m.id) AS last_turn
FROM memories m
WHERE m.session_id = :session_id AND m.source = 'distillation' AND m.pinned = 0
    AND m.written_by IS NULL
    AND m.state || '' IN ('pending', 'active', 'fading') AND m.replaces IS NULL
    AND (SELECT min(turn_id) FROM memory_sources WHERE memory_id = m.id) > :after
    AND NOT EXISTS (
        SELECT 1 FROM accesses WHERE item_id = m.id AND kind = 'memory' AND reason = 'confirmed'
    )
    AND NOT EXISTS (SELECT 1 FROM memories WHERE duplicate_of = m.id AND source <> 'distillation')
ORDER BY m.id;

-- name: shelve
UPDATE memories SET state = 'archived', closed_at = :at WHERE id = :id;

-- name: unshelve
UPDATE memories SET closed_at = NULL WHERE id = :id;

-- name: open_work
SELECT * FROM memories
WHERE project_id = :project_id AND reflection_kind = 'derive' AND at <= :until
    AND state IN ('pending', 'active', 'fading', 'archived') AND closed_at IS NULL
ORDER BY at DESC, id DESC LIMIT :limit;

-- name: mark
UPDATE memories SET pinned = :pinned, doubted = :doubted WHERE id = :id;

-- name: add_source
INSERT INTO memory_sources (memory_id, turn_id)
SELECT :id, id FROM turns WHERE id IN (:turns) ON CONFLICT DO NOTHING;

-- name: get
SELECT * FROM memories WHERE id IN (:ids) ORDER BY id;

-- name: pending
SELECT id FROM memories
WHERE state = 'pending' AND id NOT IN (
    SELECT item_id FROM failures WHERE worker = 'encoding' AND kind = 'memory' AND set_aside = 1
)
ORDER BY id;

-- name: alike
SELECT * FROM memories
WHERE id IN (
    SELECT id FROM memories WHERE normal_hash = :normal_hash AND project_id = :project_id
    UNION
    SELECT id FROM memories WHERE signature_hash = :signature_hash AND project_id = :project_id
) AND type = :type AND coalesce(reflection_kind, '') = :reflection_kind
    -- The concatenation keeps the planner off the index on state, which is far less selective.
    AND state || '' IN ('active', 'fading', 'archived') AND closed_at IS NULL
ORDER BY id;

-- name: activate
UPDATE memories SET state = 'active', normal_hash = :normal_hash, signature_hash = :signature_hash
WHERE id = :id;

-- name: merge
UPDATE memories SET state = 'duplicate', duplicate_of = :original, similarity = :similarity
WHERE id = :id;

-- name: repoint_duplicates
UPDATE memories SET duplicate_of = :original WHERE duplicate_of = :id;

-- name: drop_links
DELETE FROM conflicts WHERE memory_id = :id OR other_id = :id;

-- name: reopen
UPDATE memories SET state = 'pending', duplicate_of = NULL, similarity = NULL, superseded_by = NULL,
    replaces = NULL
WHERE id IN (:ids);

-- name: predecessors
SELECT * FROM memories WHERE superseded_by IN (:ids) ORDER BY id;

-- name: supersede
UPDATE memories SET state = 'superseded', superseded_by = :by WHERE id = :id;

-- name: close
UPDATE memories SET state = 'superseded', closed_at = :at WHERE id = :id;

-- name: set_writer
UPDATE memories SET written_by = :writer WHERE id = :id;

-- name: hide
UPDATE memories SET state = 'hidden' WHERE id = :id;

-- name: suggest
UPDATE memories SET state = 'suggested', closed_at = NULL, pinned = 0 WHERE id = :id;

-- name: set_state
UPDATE memories SET state = :state, closed_at = CASE
    WHEN state = 'suggested' THEN at WHEN :state = 'archived' THEN closed_at
END
WHERE id = :id AND state IN ('suggested', 'active', 'fading', 'archived');

-- name: duplicates
SELECT * FROM memories WHERE duplicate_of IN (:ids) ORDER BY id;

-- name: sources
SELECT turn_id FROM memory_sources WHERE memory_id IN (:ids) ORDER BY turn_id;

-- name: drawn_from
SELECT DISTINCT memory_id FROM memory_sources WHERE turn_id IN (:turns) ORDER BY memory_id;

-- name: conflicts
SELECT c.memory_id, c.other_id FROM conflicts c JOIN memories m ON m.id = c.other_id
WHERE c.memory_id IN (:ids) AND m.state NOT IN ('superseded', 'hidden') ORDER BY c.other_id;

-- name: link
INSERT INTO conflicts (memory_id, other_id) VALUES (:id, :other), (:other, :id)
ON CONFLICT DO NOTHING;

-- name: unlink
DELETE FROM conflicts
WHERE (memory_id = :id AND other_id = :other) OR (memory_id = :other AND other_id = :id);

-- name: keep_apart
INSERT INTO kept_apart (memory_id, other_id) VALUES (:id, :other), (:other, :id)
ON CONFLICT DO NOTHING;

-- name: stop_keeping_apart
DELETE FROM kept_apart
WHERE (memory_id = :id AND other_id = :other) OR (memory_id = :other AND other_id = :id);

-- name: kept_apart
-- What holds for a duplicate holds for the memory that it was merged into.
SELECT DISTINCT coalesce(o.duplicate_of, o.id) AS id
FROM kept_apart k JOIN memories o ON o.id = k.other_id
WHERE k.memory_id IN (
    SELECT id FROM memories WHERE id = :id UNION SELECT id FROM memories WHERE duplicate_of = :id
);

-- name: stated_at
SELECT m.id, max(coalesce(d.at, m.at)) AS restated_at, m.at
FROM memories m LEFT JOIN memories d ON d.duplicate_of = m.id AND d.at <= :until
WHERE m.id IN (:ids) GROUP BY m.id, m.at;

-- name: standing
SELECT m.* FROM memories m LEFT JOIN memories successor ON successor.id = m.superseded_by
WHERE m.project_id IN (:projects) AND m.at <= :until
    AND m.state IN ('active', 'fading', 'archived', 'superseded')
    AND (m.state <> 'superseded' OR coalesce(m.closed_at, successor.at) > :until)
ORDER BY m.id;

-- name: decayed
-- A memory's state is a function of the time since its last use, so no run ages anything.
-- Importance scales its life by 0.5 to 1.5, and use by up to 4. A suggestion lapses, and what was
-- shelved stays so until it is pinned.
SELECT id, due FROM (
    SELECT id, state, CASE
        WHEN doubted = 1 THEN 'archived'
        WHEN state = 'suggested' THEN CASE
            WHEN :now - used_at > :lapses_after AND :now - coalesce(demoted_at, used_at) > :lapses_after
            THEN 'archived' ELSE state
        END
        WHEN closed_at IS NOT NULL AND pinned = 0 THEN 'archived'
        WHEN pinned = 1 OR reflection_kind = 'inherit' THEN 'active'
        WHEN :now - used_at > :archived_after * stamina THEN 'archived'
        WHEN :now - used_at > :fading_after * stamina THEN 'fading'
        ELSE 'active'
    END AS due
    FROM (
        SELECT m.id, m.state, m.pinned, m.doubted, m.reflection_kind, m.closed_at, m.demoted_at,
            CASE WHEN max(a.at) > m.at THEN max(a.at) ELSE m.at END AS used_at,
            (0.5 + m.importance) * (1 + 3.0 * count(a.at) / (count(a.at) + 5)) AS stamina
        FROM memories m
        LEFT JOIN accesses a ON a.item_id = m.id AND a.kind = 'memory' AND a.at <= :now
            AND a.reason <> 'looked'
        WHERE m.state || '' IN ('suggested', 'active', 'fading', 'archived')
            AND m.id BETWEEN :first AND :last AND (:every = 1 OR m.id IN (:ids))
        GROUP BY m.id
    ) used
) judged
WHERE due <> state
    AND id NOT IN (SELECT item_id FROM failures WHERE worker = 'decay' AND set_aside = 1)
ORDER BY id;

-- name: listed
SELECT * FROM memories m
WHERE id < :before AND (:everywhere = 1 OR project_id IN (:projects)) AND state IN (:states)
    AND (:any_type = 1 OR type IN (:types))
    AND (state <> 'archived' OR closed_at IS NULL OR coalesce(reflection_kind, '') <> 'inherit')
    AND (:rules = 0 OR reflection_kind = 'inherit')
    AND (:conflicts = 0 OR EXISTS (
        SELECT 1 FROM conflicts c JOIN memories rival ON rival.id = c.other_id
        WHERE c.memory_id = m.id AND rival.state IN (:states)
    ))
ORDER BY id DESC LIMIT :limit;

-- name: remove
DELETE FROM memories WHERE id IN (:ids);
