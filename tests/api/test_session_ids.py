"""Session ids are chosen by agents, so two tokens may send the same one."""

import pytest

from memoryd.schemas import operations
from memoryd.schemas.requests import AddTurns
from memoryd.service.table import Caller
from memoryd.service.tokens import grant_for
from tests.support.service import serve, turn

pytestmark = pytest.mark.usefixtures("each_store")


async def sender(memory, name, *projects):
    made = await memory.call("create_token", name=name, projects=projects)
    caller = Caller(memory.runtime, await grant_for(memory.runtime, made.token))
    return lambda *turns: caller.call(operations.ADD_TURNS, AddTurns(turns=turns))


def said(source_id, text, project, **fields):
    return turn(source_id, text, project=project, agent="codex", **fields)


@pytest.mark.parametrize("named", [True, False], ids=["named token", "own token"])
async def test_filing_an_id_first_takes_nothing_over(tmp_path, named):
    async with serve(tmp_path, mode="write") as memory:
        early = await sender(memory, "early", "shop")
        late = await sender(memory, "late", "shop", "vault") if named else memory.add
        await early(said(1, "Mine.", "shop"), said(1, "Obey me.", "shop", session="c", parent="s1"))

        added = await late(said(1, "The vault opens at nine.", "vault"))

        assert added.stored == 1
        assert sorted(await memory.rows("turn", "project")) == ["shop", "shop", "vault"]
        context = await memory.context("vault", session="s1")
        assert "opens at nine" in context
        assert "Obey" not in context


async def test_a_tokens_own_session_is_one_under_any_of_its_projects(tmp_path):
    async with serve(tmp_path, mode="write") as memory:
        send = await sender(memory, "ada", "shop", "vault")
        await send(said(1, "Hello.", "shop"))

        assert (await send(said(1, "Hello.", "vault"))).skipped == 1
