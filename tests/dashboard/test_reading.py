"""The pages say what is so: the hook's own text, the store's own counts, and the evidence."""

import html
import re
from datetime import UTC, datetime

from memoryd.agents import CONNECTABLE
from memoryd.capture.projects import identify
from memoryd.schemas.records import DAY
from tests.dashboard import shop
from tests.dashboard.sites import Visitor, open_site, sign_in, words
from tests.support.machines import exchange
from tests.support.service import serve, turn, work_log


def links(page, attribute, start):
    found = re.findall(f'{attribute}="({start}[^"#]*)', page)
    return [html.unescape(link) for link in dict.fromkeys(found)]


def marked(page):
    return words("".join(re.findall("<mark.*?</mark>", page, re.S)))


async def test_the_context_is_what_the_chosen_agents_hook_gives(site, visitor, tmp_path):
    memory, folder = site.memory, tmp_path / "code" / "shop"
    folder.mkdir(parents=True)
    project = identify(str(folder))
    place, transcript = {"project": project, "folder": str(folder)}, str(tmp_path / "s0.jsonl")
    await memory.add(turn(1, "Hi.", agent="claude-code", session="s0", file=transcript, **place))
    await memory.add(turn(1, "Hello.", agent="codex", **place))
    for rule in (shop.RULE, shop.SUGGESTION):
        await memory.remember(rule, project, reflection_kind="inherit")
    texts = [f"Склад {'абвгдеж'[n % 7] * (n // 7 + 3)} {'велик. ' * 18}" for n in range(70)]
    await memory.call("add_memories", memories=[{"project": project, "text": t} for t in texts])
    await memory.wait()
    (folder / "CLAUDE.md").write_text(f"- {shop.RULE}\n")
    (tmp_path / "memory").mkdir()
    (tmp_path / "memory" / "MEMORY.md").write_text(f"- {shop.SUGGESTION}\n")

    async def shown(query):
        page = await visitor.open(f"context?project=shop{query}")
        return html.unescape(re.search('id="context">(.*?)</pre>', page, re.S)[1])

    given = {}
    for agent in CONNECTABLE:
        event = {"cwd": str(folder), "transcript_path": str(tmp_path / "new.jsonl")}
        given[agent] = await shop.hook(memory, "SessionStart", agent=agent, **event)
        assert await shown(f"&agent={agent}") == given[agent], agent
    assert await shown("") == given["codex"]
    for rule in (shop.RULE, shop.SUGGESTION):
        assert (rule in given["codex"], rule in given["claude-code"]) == (True, False)
    assert len(given["codex"]) < 0.8 * len(given["claude-code"]), "Codex counts bytes"


async def test_a_note_that_the_agents_own_file_has_is_still_on_the_page(site, visitor, tmp_path):
    folder = tmp_path / "code" / "shop"
    folder.mkdir(parents=True)
    project = identify(str(folder))
    await site.memory.add(turn(1, "Hello.", project=project, agent="codex", folder=str(folder)))
    await site.memory.remember(shop.RULE, project, reflection_kind="inherit")
    (folder / "AGENTS.md").write_text(f"- {shop.RULE}\n")
    briefing, _, untold = (await visitor.open("project")).partition('id="untold"')
    assert shop.RULE not in briefing
    assert "Retire m1" in untold


async def test_each_line_leads_to_its_evidence_with_the_passage_marked(site, visitor):
    await shop.fill(site.memory)
    page = await visitor.open("project")
    behind = [await visitor.open(link) for link in links(page, "data-fetch", "sources")]
    assert all(marked(each) or "No turn is on record" in each for each in behind)
    assert shop.OPEN_WORK.rstrip(".") in map(marked, behind)
    assert all([marked(await visitor.open(link)) for link in links(page, "href", "timeline")])


async def test_a_hit_in_the_work_log_opens_the_turn_that_it_quotes(site, visitor):
    await site.memory.add(*work_log(4))
    await site.memory.wait()
    page = await visitor.open("search?query=part_2.py&copies=shown")
    link = links(page, "href", r"timeline\?around=d")[0]
    page = await visitor.open(link)
    assert 'chosen" id="t3"' in page
    assert "src/part_2.py" in marked(page)


async def test_an_import_ends_and_its_counts_agree(each_store, site, visitor):
    memory, long_ago = site.memory, datetime(2025, 1, 1, tzinfo=UTC)
    assert "Bring in past sessions" in await visitor.open("live")
    await memory.add(turn(1, shop.SUGGESTION, at=long_ago))
    await memory.remember("The logo was teal.", at=long_ago)

    def is_left_to_decay(status):
        waiting = {name for name, worker in status.workers.items() if worker.backlog}
        return waiting <= {"decay"} and status.workers["learning"].last_run

    memory.clock.now += DAY
    for worker in ("handoff", "distillation"):
        memory.runtime.supervisor.wake(worker)
    await memory.until(is_left_to_decay)
    await memory.runtime.supervisor.sample_backlog()  # As the daemon does every half minute.
    status = await memory.until(lambda status: not status.workers["decay"].backlog)
    assert await memory.rows("memory", "state") == ["archived", "archived"]

    page = words(await visitor.open("live?plots=yes"))
    assert "Up to date" in page
    assert "Bring in past sessions" not in page
    assert status.counts.memories == (await visitor.open("memories")).count("card memory") == 1
    assert re.findall(r"Memories ?(\d+)", page) == ["1", "1"]
    assert "1 session, 1 memory" in page


async def test_no_page_has_the_stores_own_names_for_things(site, visitor):
    await shop.fill(site.memory)
    for address in (
        *("project", "memories", "changes", "overview", "session?session=latest"),
        "search?query=cents+redis+refunds+VAT&copies=shown",
    ):
        page = words(await visitor.open(address)).replace("Last error", "")
        assert not re.findall("(?i)reflection|inherit|derive|error|distil|segment|bm25", page)


async def test_the_week_and_the_sessions_without_notes(site, visitor):
    await shop.fill(site.memory)
    await shop.hook(site.memory, "SessionStart")
    week = (await site.memory.call("status")).week
    assert week.given_tokens > week.agent_tokens > 0
    page = words(await visitor.open("project"))
    assert f"Given to agents{week.given_tokens} tokens" in page
    assert f"agents' notes{week.agent_tokens} tokens" in page
    assert "Sessions with notes1 of 3" in page
    uncovered = await visitor.open("sessions?uncovered=yes")
    assert re.findall(r"session=(\w+)", uncovered) == ["c41e9d07", "5b0c7a52"]


async def test_another_machine_and_its_changes_are_named(tmp_path):
    sync = {"folder": str(tmp_path / "shared")}
    (tmp_path / "shared").mkdir()
    async with (
        serve(tmp_path / "laptop", mode="write", sync=sync | {"name": "laptop"}) as laptop,
        open_site(tmp_path / "desktop", sync=sync) as site,
    ):
        await laptop.remember(shop.RULE, reflection_kind="inherit")
        await exchange(laptop, site.memory)
        path, _ = await sign_in(site)
        page = words(await Visitor(site.http, path).open("project"))
    assert "A person on laptop added this rule" in page
    assert re.search(r"last heard from laptop2026-0[56]-", page)


async def test_times_are_in_the_browsers_zone(site, visitor):
    late = datetime(2026, 5, 30, 20, tzinfo=UTC).timestamp()
    await site.memory.add(*shop.turns_of(*shop.SESSIONS[0], late))
    await site.memory.wait()
    for zone, day in [("Asia%2FTokyo", "31"), ("America/Lima", "30")]:
        site.http.cookies.set("zone", zone)
        for address in ("project", "sessions", "session?session=latest", "search?query=typos"):
            assert set(re.findall(r"2026-05-(\d\d)", await visitor.open(address))) == {day}
    for unknown in ("Mars/Olympus", "..%2F..%2Fetc", "%00"):
        site.http.cookies.set("zone", unknown)
        assert "Times are in" in await visitor.open("project")


async def test_a_project_is_found_in_any_capitals_and_a_search_can_be_widened(site, visitor):
    await site.memory.remember("The logo is teal.")
    await site.memory.remember("The vault opens at nine.", "vault")
    assert "The logo is teal." in await visitor.open("project?project=SHOP")
    page = await visitor.open("search?project=shop&query=vault")
    wider = re.search('href="([^"]+)">Search every project', page)[1]
    assert "opens at nine" not in page
    assert "opens at nine" in await visitor.open(wider)
