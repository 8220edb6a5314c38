from types import SimpleNamespace

import numpy as np
import pytest

from memoryd.recall.questions import is_routine
from memoryd.recall.ranking import rerank
from tests.support.service import serve, turn


async def test_a_time_alone_is_a_subject(tmp_path):
    async with serve(tmp_path) as memoryd:
        await memoryd.call("pause", worker="distillation")
        await memoryd.add(
            turn("tls", "The upload broke on TLS", at="2026-05-31T10:00"),
            turn("dns", "The upload broke on DNS", at="2026-05-22T10:00", session="s2"),
        )
        await memoryd.wait()
        assert (await memoryd.recall("what did we do yesterday?"))[0].source_id == "tls"
        assert (await memoryd.recall("what happened ten days ago?"))[0].source_id == "dns"
        assert not await memoryd.recall("what happened in March?")
        assert not await memoryd.recall("who won the tennis yesterday?")


async def test_asking_how_is_not_routine(tmp_path):
    async with serve(tmp_path) as memoryd:
        await memoryd.remember("Run the tests with pytest -x")
        await memoryd.wait()
        assert await memoryd.recall("how do I run the tests?", strict=True)
        assert not await memoryd.recall("run the tests", strict=True)
        assert not await memoryd.recall("how do I continue?", strict=True)


async def test_a_cut_reaches_words_deep_in_a_sentence(tmp_path):
    async with serve(tmp_path) as memoryd:
        await memoryd.remember("After a long talk with the whole team we made the webhook retry")
        await memoryd.wait()
        [hit] = await memoryd.recall("webhook", budget=5)
        assert hit.text == "webhook retry"


async def test_the_reranker_counts_as_much_as_the_score():
    reranker = SimpleNamespace(score=lambda query, texts: np.array([-7.0, 0.0, 9.0]))
    scores = np.array([3, 2, 1], np.float32)
    added = await rerank(reranker, "why", [SimpleNamespace(text="", speaker=None)] * 3, scores)
    assert added.std() == pytest.approx(scores.std())
    assert added.argmax() == 2


@pytest.mark.parametrize(
    "prompt",
    ["why did the build fail?", "why does lint fail", "is the build fixed?", "what's wrong now"],
)
def test_a_question_in_everyday_words_is_not_routine(prompt):
    assert not is_routine(prompt)


@pytest.mark.parametrize(
    "prompt",
    ["run the build", "can you run the tests?", "ok?", "why?", "do it", "commit when done"],
)
def test_an_order_is_routine_even_with_a_question_mark(prompt):
    assert is_routine(prompt)
