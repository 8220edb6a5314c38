"""Derived text cites the turns that it quotes, and a forgotten word is in no reply and no file.

Each turn has a made-up word of its own, by which it can be traced through a random history.
"""

import asyncio
import json
import random
import re
import uuid
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError, NotFoundError
from memoryd.schemas.transfer import SHAPES
from memoryd.service.hooks.starting import PREPARING
from tests.support.service import serve

WORD = re.compile(r"zq[bcdfgkmp]{5}x")
FOLDERS = ("/gone/shop", "/gone/store")
PROMPTS = (
    "Never deploy to the {} cluster on Fridays.",
    "From now on, always run the {} checks before you commit.",
    "Add a retry to src/{}.py so that the nightly export stops failing.",
    "No, don't use pip here. Use uv for {}, as we always do.",
    "Remember that the staging database is called {}.",
)
REPLIES = (
    "We decided to split src/{}.py in two because the nightly job was slow.",
    "The root cause is that {}_timeout is read before the settings are loaded.",
    "I added the retry. Next, we still need to migrate the {} table.",
    "Done. Should I also rename the {} queue?",
)


class History:
    def __init__(self, app, folder, seed):
        self.app, self.folder, self.chance = app, folder, random.Random(seed)
        self.transcripts, self.words, self.gone = {}, set(), set()
        self.seen = Counter()

    def word(self):
        while (word := f"zq{''.join(self.chance.choices('bcdfgkmp', k=5))}x") in self.words:
            pass
        self.words.add(word)
        return word

    def run(self, tool, arguments, output, failed=False):
        call = f"toolu_{self.chance.getrandbits(64):x}"
        result = {"tool_use_id": call, "content": output, "is_error": failed}
        return [
            ("assistant", [{"type": "tool_use", "id": call, "name": tool, "input": arguments}]),
            ("user", [{"type": "tool_result", **result}]),
        ]

    def exchange(self):
        choose, word = self.chance.choice, self.word
        test = {"command": f"pytest tests/test_{word()}.py"}
        error = f"Exit code 1\nModuleNotFoundError: No module named '{word()}'"
        edit = {"file_path": f"/gone/shop/{word()}.py", "old_string": "a", "new_string": "b"}
        plan = {"todos": [{"content": f"Migrate the {word()} index", "status": "pending"}]}
        failure = self.run("Bash", test, error, failed=True)
        mend = choose(
            [
                self.run("Edit", edit, "The file has been updated."),
                self.run("Bash", {"command": f"uv add {word()}"}, "Installed 1 package"),
            ]
        )
        fixed = [*failure, *mend, *self.run("Bash", test, f"{word()}: 3 passed in 0.2s")]
        work = choose([fixed, fixed, failure, self.run("TodoWrite", plan, "Saved."), []])
        reply = [{"type": "text", "text": choose(REPLIES).format(word())}]
        return [("user", choose(PROMPTS).format(word())), *work, ("assistant", reply)]

    async def write(self, session, messages, copied=()):
        records = self.transcripts.setdefault(session, list(copied))
        cwd = records[0]["cwd"] if records else self.chance.choice(FOLDERS)
        for role, content in messages:
            self.app.clock.now += 20
            records.append(
                {
                    "type": role,
                    "uuid": str(uuid.UUID(int=self.chance.getrandbits(128))),
                    "parentUuid": records[-1]["uuid"] if records else None,
                    "cwd": cwd,
                    "timestamp": datetime.fromtimestamp(self.app.clock(), UTC).isoformat(),
                    "message": {"role": role, "content": content},
                }
            )
        file = self.folder / f"{session}.jsonl"
        file.write_text("".join(json.dumps(r | {"sessionId": session}) + "\n" for r in records))
        await self.app.runtime.watcher.follow(file)

    def new_session(self):
        return f"s{len(self.transcripts)}"

    async def start(self):
        await self.write(self.new_session(), self.exchange() + self.exchange())

    async def carry_on(self):
        await self.write(self.chance.choice(list(self.transcripts)), self.exchange())

    async def fork(self):
        records = self.transcripts[self.chance.choice(list(self.transcripts))]
        await self.write(self.new_session(), self.exchange(), copied=records)

    async def restate(self):
        """The same words in another session give a duplicate, or a rule said twice."""
        said = [turn for turn in await self.app.rows("turn") if turn["form"] == "message"]
        if turns := self.chance.sample(said, min(3, len(said))):
            await self.write(self.new_session(), [(t["role"], t["text"]) for t in turns])

    async def edit(self):
        memories = [m for m in await self.app.rows("memory") if m["state"] == "active"]
        for memory in self.chance.sample(memories, min(2, len(memories))):
            await self.app.call("edit", id=memory["id"], text=memory["text"] + " Also on Mondays.")

    async def merge_projects(self):
        with suppress(NotFoundError, InvalidInputError):
            await self.app.call("merge_projects", project="store", into="shop")

    async def forget(self):
        before = await self.app.rows("turn")
        derived = json.dumps([await self.app.rows("memory"), await self.app.rows("distillation")])
        turns = [turn for turn in before if WORD.search(turn["text"])]
        if not turns:
            return
        turn = self.chance.choice(turns)
        word = WORD.search(turn["text"])[0]
        for session in {each["session"] for each in before}:  # This has their history written.
            await self.hook("PreCompact", session)
        await asyncio.gather(*self.app.runtime.tasks.running(PREPARING))
        how = self.chance.choice(["id", "id", "id", "text", "session"])
        if how == "id":  # A command that was run twice is in two turns.
            for holder in (each for each in turns if word in each["text"]):
                await self.app.call("forget", id=holder["id"])
        elif how == "text":
            await self.app.call("forget", text=word.upper())
        else:
            await self.app.call("forget", session=turn["session"])
        gone = words_in(before) - words_in(await self.app.rows("turn"))
        assert how == "session" or word in gone
        self.gone |= gone
        self.seen["forgotten and quoted"] += len(gone & words_in(derived))
        await self.check_forgotten()

    async def replies(self):
        """What every operation that reads, and every hook, has to say."""
        app = self.app
        said = [await app.rows(kind) for kind in SHAPES if kind not in ("header", "end")]
        items = [
            row["id"] for rows in said for row in rows if row["kind"] != "turn" and "text" in row
        ]
        said += [await app.call("show", id=item) for item in items]
        query = "why did the nightly tests fail? " + " ".join(sorted(self.gone)[:5])
        files = sorted(set(re.findall(rf"/gone/shop/({WORD.pattern}\.py)", str(said))))
        for session in (await app.call("sessions", limit=3)).sessions:
            known = {"project": session.project, "session": session.id, "query": query, "id": "m1"}
            known["file"] = files.pop() if files else "none.py"
            for operation in (each for each in operations.ALL if not each.writes):
                takes = operation.request.model_fields
                taken = {name: value for name, value in known.items() if name in takes}
                with suppress(NotFoundError):
                    said.append(await app.call(operation.name, **taken))
            said.append(await app.context(session.project))
            said.append(await self.hook("SessionStart", session.id, source="compact"))
        asker, error = uuid.uuid4().hex, "ModuleNotFoundError: No module named"
        live = min(self.words - self.gone)
        edit = {"tool_name": "Edit", "tool_input": {"file_path": f"src/{live}.py"}}
        return [
            *said,
            await self.hook("UserPromptSubmit", asker, prompt="nightly job slow?", agent_id="a1"),
            await self.hook("PreToolUse", asker, **edit),
            await self.hook("PostToolUseFailure", asker, error=error),
            await self.hook("SessionStart", asker, source="startup"),
            await self.hook("SubagentStart", asker, agent_id="a2"),
        ]

    async def hook(self, name, session, **fields):
        event = {"hook_event_name": name, "session_id": session, "cwd": FOLDERS[0]}
        return await self.app.call("hook", id=uuid.uuid4().hex, event=event | fields)

    async def check_forgotten(self):
        assert not self.gone & words_in(await self.replies())
        for file in filter(lambda path: path.is_file(), self.app.home.folder.rglob("*")):
            assert not self.gone & words_in(file.read_bytes().decode("latin-1")), file.name

    async def check_citations(self):
        turns = {turn["stored"]["id"]: turn["text"] for turn in await self.app.rows("turn")}
        sources = await self.app.rows("memory_source", "stored")
        for memory in await self.app.rows("memory"):
            cited = [turns[s["turn_id"]] for s in sources if f"m{s['memory_id']}" == memory["id"]]
            assert words_in(memory["text"]) <= words_in(cited), memory["text"]
            self.seen["memories"] += 1
        for lines in await self.app.rows("distillation", "lines"):
            for line in lines:
                cited = [turns[int(turn[1:])] for turn in line["turns"]]
                assert words_in(line["text"]) <= words_in(cited), line["text"]
        sessions = [session["id"] for session in await self.app.rows("session", "stored")]
        for handoff in await self.app.runtime.store.read.handoffs.get(sessions):
            for quote in handoff.quotes:
                assert words_in(quote.text) <= words_in(turns[quote.turn]), quote
            for proof in handoff.proofs:
                cited = [turns[turn] for turn in proof.turns]
                assert words_in(proof.text) <= words_in(cited), proof


def words_in(value):
    return set(WORD.findall(str(value).lower()))


@pytest.mark.parametrize("seed", range(2))
async def test_what_is_forgotten_is_nowhere(tmp_path, seed):
    (tmp_path / "transcripts").mkdir()
    async with serve(tmp_path / "home", backup={"every_hours": 0}) as app:
        history = History(app, tmp_path / "transcripts", seed)
        changes = [history.carry_on, history.restate, history.edit, history.merge_projects]
        steps = [*changes, history.edit, history.fork, *[history.forget] * 4]
        history.chance.shuffle(steps)
        for step in (history.start, history.start, history.replies, *steps, history.fork):
            await step()
            await app.wait()
            await history.check_citations()
        await history.check_forgotten()
    assert history.seen["memories"]
    assert history.seen["forgotten and quoted"]
