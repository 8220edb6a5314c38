"""What the chat model may do to possible conflicts, and what it may not."""

from contextlib import asynccontextmanager

import pytest

from memoryd.schemas.errors import InvalidInputError
from tests.support.chat import chat_server
from tests.support.service import serve


@pytest.fixture
def judged(tmp_path):
    """Opens the service with a model that gives one answer to each kind of question."""

    @asynccontextmanager
    async def start(**answers):
        marks = {"conflict": "`N both`"}

        def answer(request):
            task = request.body["messages"][0]["content"]
            return next((a for kind, a in answers.items() if marks[kind] in task), "none")

        with chat_server(answer) as server:
            async with serve(tmp_path, llm={"url": server.url, "retries": 0}) as app:
                app.asked, app.answers = server.requests, answers
                yield app

    return start


async def test_without_a_model_there_is_no_such_worker(tmp_path):
    async with serve(tmp_path) as app:
        assert "judging" not in (await app.wait()).workers
        with pytest.raises(InvalidInputError, match="only with a chat model"):
            await app.call("pause", worker="judging")


@pytest.mark.parametrize(("answer", "links"), [("1 both", 0), ("1 differ", 2), ("1 replace", 2)])
async def test_a_model_may_keep_both_and_never_supersedes(judged, answer, links):
    async with judged(conflict=answer) as app:
        for text in ("The frontend uses React", "The frontend uses TypeScript"):
            await app.remember(text)
        await app.wait()
        assert len(await app.rows("conflict")) == links
        assert await app.rows("memory", "state") == ["active", "active"]
        assert len(app.asked) == 1
