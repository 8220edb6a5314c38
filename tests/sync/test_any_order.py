"""Three machines with wrong clocks, whose copies of the folder are brought up to date at random."""

import random
import shutil
from contextlib import suppress

import pytest

from memoryd.schemas.errors import InvalidInputError, NotFoundError
from memoryd.service import sync
from tests.support.machines import NAMES, contents, files, machines, said_in
from tests.support.service import turn

STEPS = 90
COMMON = ["Deploys go out on Tuesdays.", "The staging database is in Oslo."]


class World:
    def __init__(self, seed, apps, tmp_path):
        self.random, self.apps = random.Random(seed), apps
        self.folders = [tmp_path / f"{name} folder" for name in NAMES]
        self.words, self.gone, self.deleted = set(), set(), set()
        self.earlier = {}  # The wording that each edit replaced.
        for app, folder in zip(apps, self.folders, strict=True):
            app.clock.now += self.random.randint(-86_400, 86_400)
            folder.mkdir()

    def word(self):
        self.words.add(word := f"w{len(self.words):03}x")
        return word

    async def sync(self, number):
        folder = self.folders[number]
        before = {file.relative_to(folder): file.stat().st_mtime_ns for file in files(folder)}
        reply = await self.apps[number].call("sync", folder=str(folder))
        after = {file.relative_to(folder): file.stat().st_mtime_ns for file in files(folder)}
        assert all(after[name] == before[name] for name in before.keys() & after.keys())
        self.deleted |= before.keys() - after.keys()
        return reply

    def copy(self, source, target, share=1.0):
        """Some files arrive, some only in part, and some deletions."""
        for file in files(source):
            name, whole = file.relative_to(source), file.read_bytes()
            copy = target / name
            is_better = not copy.exists() or copy.stat().st_size < len(whole)
            if is_better and self.random.random() < share:
                copy.parent.mkdir(exist_ok=True)
                shutil.copy2(file, copy)
                if self.random.random() > share + 0.2:
                    copy.write_bytes(whole[: len(whole) // 2])
        for name in sorted(self.deleted):
            if self.random.random() < share:
                (target / name).unlink(missing_ok=True)

    async def step(self):
        number = self.random.randrange(len(self.apps))
        app, roll = self.apps[number], self.random.random()
        app.clock.now += self.random.randint(2, 600)
        if roll < 0.35:
            self.copy(self.random.choice(self.folders), self.folders[number], 0.6)
            await self.sync(number)
        elif roll < 0.5:
            word, session = self.word(), f"{NAMES[number]}-{self.random.randrange(2)}"
            await app.add(turn(word, f"We spoke of {word}.", session=session))
        elif roll < 0.62:
            await app.remember(self.random.choice([*COMMON, f"Remember {self.word()}."]))
        elif roll < 0.67:
            await self.judge_first_turn(app)
        elif memories := await app.rows("memory"):
            with suppress(InvalidInputError, NotFoundError):
                await self.decide(app, self.random.choice(memories))

    async def decide(self, app, memory):
        chosen, either = {"id": memory["id"]}, self.random.random() < 0.6
        match self.random.randrange(8):
            case 0:
                await app.call("pin", pinned=either, **chosen)
            case 1:
                await app.call("hide", hidden=either, **chosen)
            case 2:
                await app.call("unmerge", **chosen)
            case 3:
                await app.call("feedback", verdict="wrong" if either else "helpful", **chosen)
            case 4 | 5:
                text = f"Now it is {self.word()}."
                edited = await app.call("edit", text=text, **chosen)
                [change] = (await app.call("changes", id=edited.id)).changes
                self.earlier[text] = change.other.text
            case 6:
                await app.call("forget", text=(word := self.random.choice(sorted(self.words))))
                self.gone.add(word)
            case 7:
                for change in (await app.call("changes", limit=1, **chosen)).changes:
                    await app.call("undo_change", number=change.number)

    async def judge_first_turn(self, app):
        for row in sorted(await app.rows("turn"), key=lambda row: row["source_id"])[:1]:
            await app.call(
                "feedback", id=row["id"], verdict="helpful" if row["doubted"] else "wrong"
            )

    def may_go(self):
        """The texts with a forgotten word, and the other wordings of the memories that had one."""
        forms = ("We spoke of {}.", "Remember {}.", "Now it is {}.")
        going = {form.format(word) for form in forms for word in self.gone}
        for _ in self.earlier:
            going |= {text for pair in self.earlier.items() if going & {*pair} for text in pair}
        return going

    async def settle(self):
        """Copy everything and sync, until no machine has anything to add."""
        for _ in range(10):
            before = [files(folder) for folder in self.folders]
            for number, target in enumerate(self.folders):
                for source in self.folders:
                    self.copy(source, target)
                reply = await self.sync(number)
            if before == [files(folder) for folder in self.folders]:
                return reply
        raise AssertionError("the machines never stop writing")


def texts(held):
    sessions, memories = held
    return {row[1] for rows in (*sessions.values(), memories) for row in rows}


@pytest.mark.parametrize("seed", range(3))
async def test_every_order_gives_one_memory(tmp_path, monkeypatch, seed):
    # The names of files decide the order in which they are copied and read.
    names = random.Random(seed)
    monkeypatch.setattr("secrets.token_hex", lambda size: names.randbytes(size).hex())
    monkeypatch.setattr(sync, "machine_id", lambda home: f"{NAMES.index(home.folder.name):016}")
    async with machines(tmp_path, 3) as apps:
        world = World(seed, apps, tmp_path)
        for _ in range(STEPS):
            await world.step()
        before = set().union(*[texts(await contents(app)) for app in apps])
        assert (await world.settle()).left == []
        first, *others = [await contents(app) for app in apps]

    assert others == [first, first]
    everything = str(first) + "".join(map(said_in, world.folders))
    assert [word for word in world.gone if f" {word}." in everything] == []
    assert before - texts(first) <= world.may_go()
