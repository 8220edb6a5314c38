"""A token for `shop`, on a daemon that also holds `vault` and `global`."""

import json
import re

import httpx2
import pytest

from memoryd.api.app import create_app
from memoryd.schemas import operations
from memoryd.schemas.errors import ForbiddenError
from memoryd.service.grants import Grant
from memoryd.service.table import Caller
from memoryd.service.tokens import grant_for
from tests.support.service import files_holding, serve, turn, work_log
from tests.support.upstream import MESSAGES, Reply, upstream_server

OWN = "the-homes-own"
SHOP = "The shop's deploys go out on Tuesdays."
VAULT = "The zanzibar deploys go out on Fridays."
GLOBAL = "All quokka deploys need a second reviewer."
UNSEEN = re.compile("vault|zanzibar|quokka")
KINDS = ("project", "project_key", "session", "turn", "memory", "access")

# Each operation that is open to named tokens is tried below. A new one belongs in one of these.
OWNERS = {"create_token", "tokens", "revoke_token", "rename_project", "merge_projects", "pause"}
OWNERS |= {"resume", "retry", "wait", "export", "load", "backup", "reindex", "redact"}
OWNERS |= {"estimate", "sync", "merge"}
BY_ID = {
    "show": {},
    "check_memory": {},
    "pin": {},
    "hide": {},
    "unmerge": {},
    "forget": {},
    "edit": {"text": "Changed."},
    "feedback": {"verdict": "wrong"},
    "resolve": {"other": "m1"},
    "decide": {"verdict": "dismiss"},
    "change_note": {"action": "close"},
    "undo_note": {},
}
BY_PROJECT = {
    "recall": lambda p: {"project": p, "query": "deploys"},
    "context": lambda p: {"project": p},
    "preview": lambda p: {"project": p},
    "memories": lambda p: {"project": p},
    "changes": lambda p: {"project": p},
    "notes": lambda p: {"project": p},
    "propose": lambda p: {"project": p, "proposals": [{"kind": "trap", "text": "No DNS."}]},
    "sessions": lambda p: {"project": p},
    "timeline": lambda p: {"project": p, "session": "latest"},
    "history": lambda p: {"project": p, "file": "src/cart.py"},
    "session": lambda p: {"project": p, "session": "latest"},
    "remember": lambda p: {"project": p, "text": "Invoices are kept for ten years."},
    "add_memories": lambda p: {"memories": [{"project": p, "text": "Tabs are four wide."}]},
    "add_turns": lambda p: {"turns": [turn("new", "Hello there.", project=p)]},
    "merge_rules": lambda p: {"project": p},
    "follow_rules": lambda p: {"project": p, "file": "AGENTS.md", "lines": ["- Be brief."]},
    "file_holds": lambda p: {"project": p, "file": "/AGENTS.md", "source_ids": []},
    "forget": lambda p: {"project": p, "dry_run": True},
}
OVERALL = {"status", "projects", "growth"}
ROUTES = {operation.name: operation for operation in operations.ALL}


class Site:
    def __init__(self, memory, http, upstream):
        self.memory, self.http, self.upstream = memory, http, upstream

    async def call(self, token, name, /, **body):
        route, headers = ROUTES[name], {"Authorization": f"Bearer {token}"}
        return await self.http.request(route.method, route.path, json=body, headers=headers)

    async def token(self, *projects, name="laptop", **fields):
        made = await self.call(OWN, "create_token", name=name, projects=projects, **fields)
        return made.json()["token"]

    async def stored(self):
        await self.memory.wait()
        return {kind: await self.memory.rows(kind) for kind in KINDS}

    async def hook(self, token, name, **event):
        event = {"hook_event_name": name, "session_id": "h1", "cwd": "/far/shop"} | event
        return (await self.call(token, "hook", id=name, event=event)).json()["output"]

    async def relay(self, token, project, session="g1"):
        headers = {"x-memoryd-token": token, "x-memoryd-project": project, "x-api-key": "dummy"}
        body = {"model": "m", "max_tokens": 4000}
        body["messages"] = [{"role": "user", "content": "When do deploys go out?"}]
        headers |= {"x-claude-code-session-id": session, "x-claude-code-request-class": "main"}
        return await self.http.post(MESSAGES, json=body, headers=headers)


@pytest.fixture
async def site(tmp_path):
    with upstream_server(*[Reply("On a weekday.")] * 4) as upstream:
        gateway = {"mode": "manage", "anthropic_url": upstream.url}
        async with serve(tmp_path / "home", gateway=gateway) as memory:
            notes = {"shop": SHOP, "vault": VAULT, "global": GLOBAL}
            memories = [{"project": project, "text": text} for project, text in notes.items()]
            await memory.call("add_memories", memories=memories)
            await memory.add(
                turn(1, VAULT, project="vault", session="theirs", agent="codex"),
                turn(1, "How are deploys going?", session="ours", agent="codex"),
                turn(1, VAULT, project="vault", session="sub", agent="codex", parent="ours"),
                *work_log(2, project="vault", session="log"),
            )
            await memory.wait()
            app = create_app(memory.runtime, lambda: OWN)
            transport = httpx2.ASGITransport(app)
            async with (
                app.router.lifespan_context(app),
                httpx2.AsyncClient(transport=transport, base_url="http://localhost") as http,
            ):
                yield Site(memory, http, upstream)


def test_every_operation_is_the_owners_or_is_tried_with_a_named_token():
    assert {name for name, route in ROUTES.items() if route.access == "owner"} == OWNERS
    assert set(ROUTES) - OWNERS == {*BY_ID, *BY_PROJECT, *OVERALL, "hook", "confirm", "undo_change"}


async def test_a_token_is_kept_as_a_digest_follows_a_rename_and_can_be_revoked(site, tmp_path):
    token = await site.token("shop", "new")
    assert files_holding(tmp_path, token) == []
    for body in [{"name": "laptop"}, {"name": "a b"}, {"readonly": True}, {"projects": []}]:
        asked = {"name": "other", "projects": ["shop"]} | body
        assert (await site.call(OWN, "create_token", **asked)).status_code == 400

    await site.memory.call("rename_project", project="shop", name="store")
    await site.memory.call("merge_projects", project="new", into="vault")
    [listed] = (await site.call(OWN, "tokens")).json()["tokens"]
    assert listed["projects"] == ["store"]
    assert SHOP in (await site.call(token, "context", project="store")).text
    assert (await site.call(token, "context", project="new")).status_code == 403

    await site.call(OWN, "revoke_token", name="laptop")
    assert (await site.call(token, "status")).status_code == 401
    assert (await site.call(OWN, "revoke_token", name="laptop")).status_code == 404
    await site.token("vault")  # The name is free, and the old list went with the old token.
    assert (await site.call(OWN, "tokens")).json()["tokens"][0]["projects"] == ["vault"]


async def test_nothing_outside_the_list_can_be_read_or_changed(site):
    token, before = await site.token("shop"), await site.stored()
    for name in OWNERS:
        with pytest.raises(ForbiddenError):
            await Caller(site.memory.runtime, Grant((2,))).call(ROUTES[name], None)
    metrics = await site.http.get("/metrics", headers={"Authorization": f"Bearer {token}"})
    assert metrics.status_code == 403

    refusals = set()
    for name, body in BY_PROJECT.items():
        for project in ("vault", "global", "unheard-of", {"name": "vault", "keys": ["path:/v"]}):
            reply = await site.call(token, name, **body(project))
            refusals.add((reply.status_code, reply.json()["error"]["message"]))
    assert refusals == {(403, "this token is only for these projects: shop")}

    theirs = next(d for d in await site.memory.rows("distillation") if d["project"] == "vault")
    by_id = [(name, body, "id") for name, body in BY_ID.items()]
    by_id += [("resolve", {"id": "m1"}, "other")]
    by_id += [("remember", BY_PROJECT["remember"]("shop"), "replaces")]
    for name, body, field in by_id:
        for item in ("m2", "m3", "t1", theirs["id"], "m999"):
            reply = await site.call(token, name, **body, **{field: item})
            assert re.fullmatch(rf"there is no \w+ {item}", reply.json()["error"]["message"])

    assert (await site.call(token, "forget", session="theirs")).status_code == 404
    assert (await site.call(token, "forget", file="/far/log.jsonl")).status_code == 403
    for place in ({"session": "theirs"}, {"session": "new", "parent": "theirs"}):
        turns = [turn(2, "Hello there.", agent="codex", **place)]
        assert (await site.call(token, "add_turns", turns=turns)).status_code == 403
    assert await site.stored() == before


async def test_replies_hold_only_the_tokens_projects(site):
    token = await site.token("shop")
    counts = (await site.call(token, "status")).json()["counts"]
    assert [counts[kind] for kind in ("turns", "memories", "sessions", "projects")] == [1] * 4
    growth = (await site.call(token, "growth")).json()
    assert ([day["turns"] for day in growth["days"]], growth["backlog"]) == ([1], [])

    asked = [(name, {}) for name in (*OVERALL, "sessions", "memories")]
    asked += [("recall", {"query": "deploys"}), ("recall", {"query": "deploys", "session": "ours"})]
    asked += [("context", {"project": "shop", "session": "ours"})]
    asked += [(name, body("shop")) for name, body in BY_PROJECT.items()]
    asked += [("add_turns", BY_PROJECT["add_turns"]({"name": "shop", "keys": ["remote:x/bank"]}))]
    for name, body in asked:
        reply = await site.call(token, name, **body)
        assert reply.status_code == 200, reply.text
        assert not UNSEEN.search(reply.text), name
    assert await site.memory.rows("project_key") == []
    assert (await site.call(token, "forget", session="ours")).json()["turns"] == 1

    wider = await site.token("shop", "global", name="wider")
    found = (await site.call(wider, "recall", query="deploys", project="shop")).json()["hits"]
    assert {hit["project"] for hit in found} == {"shop", "global"}


async def test_a_rule_for_every_project_stays_where_the_token_may_write(site):
    token, rule = await site.token("shop"), "In every repo, never commit a .env file."
    await site.call(token, "add_turns", turns=[turn("rule", rule)])
    stored = (await site.stored())["memory"]
    assert [row["project"] for row in stored if row["text"] == rule] == ["shop"]


async def test_an_offer_is_confirmed_only_by_a_token_of_its_project(site):
    token, other = await site.token("shop"), await site.token("vault", name="other")
    given = await site.hook(token, "UserPromptSubmit", prompt="I prefer pytest over unittest")
    asked = {"id": re.findall(r"offer-\w+", given)[0], "project": "shop"}
    assert (await site.call(other, "confirm", **asked)).status_code == 403
    assert (await site.call(other, "confirm", **asked | {"project": "vault"})).status_code == 404
    assert (await site.call(token, "confirm", **asked)).status_code == 200


async def test_a_read_only_token_stores_nothing(site):
    token, before = await site.token("shop", read_only=True), await site.stored()
    asked = [(name, body | {"id": "m1"}) for name, body in BY_ID.items()]
    asked += [(name, body("shop")) for name, body in BY_PROJECT.items()]
    statuses = {name: (await site.call(token, name, **body)).status_code for name, body in asked}
    reading = {
        "merge_rules",
        "show",
        "check_memory",
        "recall",
        "context",
        "memories",
        "sessions",
        "timeline",
    }
    reading |= {"history", "session", "changes", "notes", "preview"}
    assert statuses == {name: 200 if name in reading else 403 for name in statuses}
    assert SHOP in await site.hook(token, "SessionStart")
    await site.hook(token, "UserPromptSubmit", prompt="Rename the basket module.")
    assert "read-only" in (await site.relay(token, "shop")).text
    assert await site.stored() == before


async def test_a_hook_keeps_to_the_list_and_has_no_file_read(site, tmp_path):
    token, transcript = await site.token("shop"), tmp_path / "h1.jsonl"
    record = {"type": "user", "uuid": "u1", "sessionId": "h1", "cwd": "/far/shop"}
    record |= {
        "timestamp": "2026-06-01T10:00:00Z",
        "message": {"role": "user", "content": "Filed."},
    }
    transcript.write_text(json.dumps(record) + "\n")
    assert await site.hook(token, "SessionStart", cwd="/far/vault") == ""
    opening = await site.hook(token, "SessionStart", transcript_path=str(transcript))
    assert SHOP in opening
    assert not UNSEEN.search(opening)
    await site.hook(token, "UserPromptSubmit", prompt="Rename the basket module.")
    texts = [row["text"] for row in (await site.stored())["turn"] if row["session"] == "h1"]
    assert texts == ["Rename the basket module."]

    await site.hook(OWN, "SessionStart", transcript_path=str(transcript))
    assert "Filed." in [row["text"] for row in (await site.stored())["turn"]]


async def test_the_gateway_refuses_other_projects_and_replays_no_others_edits(site):
    token = await site.token("shop")
    assert (await site.relay(token, "vault")).status_code == 403
    assert site.upstream.requests == []
    for caller, sees_global in [(OWN, True), (token, False), (OWN, True)]:
        assert (await site.relay(caller, "shop")).status_code == 200
        sent = str(site.upstream.requests[-1].messages)
        assert "Tuesdays" in sent
        assert ("quokka" in sent) == sees_global

    await site.relay(OWN, "vault", session="g2")
    await site.memory.until(lambda status: status.counts.sessions == 6)
    assert (await site.relay(token, "shop", session="g2")).status_code == 403


async def test_mcp_and_the_dashboard_hold_the_limit(site):
    bearer = {"Authorization": f"Bearer {await site.token('shop')}"}
    for item, words in [("m1", "Tuesdays"), ("m2", "there is no memory m2")]:
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        call["params"] = {"name": "show", "arguments": {"id": item}}
        headers = bearer | {"Accept": "application/json, text/event-stream"}
        assert words in (await site.http.post("/mcp", json=call, headers=headers)).text

    link = (await site.http.post("/api/ui/code", headers=bearer)).json()["path"]
    path = (await site.http.get(link)).headers["location"].removesuffix("overview")
    for page in ("overview", "sessions", "memories", "context", "search?query=deploys"):
        shown = await site.http.get(path + page)
        assert shown.status_code == 200
        assert not UNSEEN.search(shown.text)
    assert (await site.http.get(path + "item?id=m2")).status_code == 404
    await site.call(OWN, "revoke_token", name="laptop")
    assert (await site.http.get(path)).status_code == 401


async def test_a_token_works_and_stops_on_every_node(tmp_path, postgres_url):
    shared = {"mode": "write", "store": {"url": postgres_url}}
    async with serve(tmp_path / "a", **shared) as one, serve(tmp_path / "b", **shared) as other:
        await one.add(turn(1, SHOP), turn(1, VAULT, project="vault"))
        made = await one.call("create_token", name="laptop", projects=["shop"], read_only=True)
        other.owner = Caller(other.runtime, await grant_for(other.runtime, made.token))
        assert (await other.call("status")).counts.turns == 1
        assert [hit.text for hit in await other.recall("deploys", project=None)] == [SHOP]
        with pytest.raises(ForbiddenError, match="read-only"):
            await other.remember(SHOP)
        await one.call("revoke_token", name="laptop")
        assert await grant_for(other.runtime, made.token) is None
