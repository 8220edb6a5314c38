-- name: due
SELECT id FROM sessions s
WHERE handoff_due IS NOT NULL AND (handoff_due <= :now OR handoff_due > :never)
    AND id % :lanes = :lane AND (:everywhere = 1 OR project_id IN (:projects))
    AND NOT EXISTS (
        SELECT 1 FROM failures WHERE worker = 'handoff' AND item_id = s.id AND set_aside = 1
    )
ORDER BY last_at DESC, id DESC LIMIT :limit;

-- name: progress
SELECT settled_to, quiet_since, handed_to, learnt_to, confined FROM sessions WHERE id = :id;

-- name: note_turns
UPDATE sessions SET
    handoff_due = CASE
        WHEN handoff_due IS NULL OR handed_to = 0 THEN :first
        WHEN handoff_due > :next THEN :next
        ELSE handoff_due
    END,
    confined = CASE WHEN :confined = 1 THEN 1 ELSE confined END
WHERE id = :id;

-- name: hurry
UPDATE sessions SET handoff_due = 0,
    quiet_since = CASE WHEN :ended = 1 THEN 0 ELSE quiet_since END
WHERE id IN (:sessions) AND handoff_due IS NOT NULL;

-- name: end_all
UPDATE sessions SET handoff_due = 0, quiet_since = 0
WHERE handoff_due IS NOT NULL AND (handoff_due <> 0 OR quiet_since <> 0);

-- name: advance
-- If turns have come meanwhile, it stays due.
UPDATE sessions SET handed_to = :handed_to, settled_to = :settled_to, handoff_due = CASE
    WHEN turns <> :turns OR quiet_since <> :quiet_since THEN handoff_due
    WHEN :final = 1 THEN NULL
    ELSE :due
END
WHERE id = :id AND revision = :revision AND settled_to <= :settled_to RETURNING id;

-- name: save
INSERT INTO handoffs (session_id, ended_at, branch, final, title, quotes, proofs, commands, files)
VALUES (:session_id, :ended_at, :branch, :final, :title, :quotes, :proofs, :commands, :files);

-- name: remove
DELETE FROM handoffs WHERE session_id IN (:sessions);

-- name: restart
UPDATE sessions SET handoff_due = 0, settled_to = 0 WHERE id IN (:sessions);

-- name: drop_given
DELETE FROM given WHERE turn_id IN (SELECT id FROM turns WHERE session_id IN (:sessions));

-- name: get
SELECT * FROM handoffs WHERE session_id IN (:sessions) ORDER BY ended_at DESC, session_id DESC;

-- name: newest
SELECT h.* FROM sessions s JOIN handoffs h ON h.session_id = s.id
WHERE s.project_id = :project_id AND s.started_at <= :until
ORDER BY s.last_at DESC, s.id DESC LIMIT :limit;

-- name: naming
SELECT h.* FROM (
    SELECT id, last_at FROM sessions WHERE project_id = :project_id
    ORDER BY last_at DESC LIMIT :among
) s JOIN handoffs h ON h.session_id = s.id
WHERE replace(h.files, :name, '') <> h.files
ORDER BY s.last_at DESC, s.id DESC LIMIT :limit;

-- name: sessions_after
SELECT * FROM sessions WHERE project_id = :project_id AND last_at > :since AND parent IS NULL
ORDER BY last_at, id LIMIT :limit;
