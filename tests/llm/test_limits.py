"""Servers that refuse the limit on a reply, by its name or by its size."""

import json

import pytest

from memoryd.distill.prompts import Question
from memoryd.models.chat import Chat
from memoryd.models.completion import ChatError
from memoryd.schemas.settings import LlmSettings
from tests.support.chat import Answer, chat_server
from tests.support.service import serve

WRONG_NAME = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
USED_UP = "Could not finish the message because max_tokens or model output limit was reached."


def refusal(message):
    return Answer(status=400, body=json.dumps({"error": {"message": message}}).encode())


def reasoning_model(request):
    if "max_tokens" in request.body:
        return refusal(WRONG_NAME)
    return "Done." if request.body["max_completion_tokens"] > 2000 else refusal(USED_UP)


async def ask(home, server):
    async with serve(home, mode="write") as running:
        settings = LlmSettings(url=server.url, model="m")
        chat = Chat(settings, running.runtime.store, running.runtime.clock, dict)
        return await chat.ask(Question("Be brief.", "Hello", 100))


async def test_a_reasoning_model_gets_the_name_and_the_room_that_it_needs(tmp_path):
    with chat_server(reasoning_model) as server:
        assert (await ask(tmp_path, server)).text == "Done."


async def test_another_refusal_is_not_asked_again_or_quoted(tmp_path):
    with chat_server(refusal("Bad key sk-1")) as server:
        with pytest.raises(ChatError, match=r"^the server answered HTTP 400$"):
            await ask(tmp_path, server)
        assert len(server.requests) == 1
