"""What a list of sessions calls them, and which it leaves out."""

from tests.capture.histories import claude, codex_head, codex_says, pi, pi_head, take, write


async def titles(memoryd, **request):
    return [session.title for session in (await memoryd.call("sessions", **request)).sessions]


async def test_a_session_has_the_last_name_that_its_user_gave_it(memoryd, tmp_path):
    def name(title):
        return {"type": "custom-title", "customTitle": title, "sessionId": "s"}

    records = name("tern"), claude(1, "user", "Fix the export."), name("puffin"), name("puffin")
    write(tmp_path / "s.jsonl", *records)
    named = {"type": "session_info", "id": "n", "name": "gannet"}
    write(tmp_path / "p.jsonl", pi_head(5, "p"), pi(6, "user", "Is a puffin a bird?"), named)
    await take(memoryd, tmp_path)
    await memoryd.wait()
    assert await titles(memoryd) == ["gannet", "puffin"]
    assert await titles(memoryd, query="puffin", limit=1) == ["puffin"]
    assert (await take(memoryd, tmp_path)).stored == 0


async def test_an_approval_thread_is_neither_listed_nor_counted(each_store, memoryd, tmp_path):
    write(tmp_path / "a.jsonl", codex_head(0, "a"), codex_says(1, "user", '{"a": 1} is wrong'))
    head = codex_head(0, "b", source={"subagent": {"other": "guardian"}}, parent_thread_id="a")
    write(tmp_path / "b.jsonl", head, codex_says(2, "assistant", '{"outcome":"allow"}'))
    await take(memoryd, tmp_path)
    assert [session.id for session in (await memoryd.call("sessions")).sessions] == ["a"]
    assert (await memoryd.call("status")).counts.sessions == 1
    assert sum(project.sessions for project in (await memoryd.call("projects")).projects) == 1
