"""The daemon spares the machine: it works at low priority, rests, and says how long it needs."""

import asyncio
import os
import sys
from unittest import mock
from urllib.request import urlopen

import pytest

from memoryd.cli.output import roughly
from memoryd.cpu import NICENESS
from memoryd.daemon import assembly
from memoryd.daemon.pace import Pace
from memoryd.models.onnx import OnnxEmbedder
from memoryd.workers.decay import DecayWorker
from tests.support.service import serve, turn


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives each thread a niceness")
async def test_passages_are_embedded_at_low_priority_and_queries_are_not(tmp_path):
    usual, niceness, embed = os.nice(0), {}, OnnxEmbedder.embed

    def noting(self, texts, *, query=False):
        niceness[texts[0]] = os.nice(0)
        return embed(self, texts, query=query)

    with mock.patch.object(OnnxEmbedder, "embed", noting):
        async with serve(tmp_path) as app:
            await app.add(turn(1, "the puppy chewed a cable"))
            await app.wait()
            await app.recall("dog")
    assert niceness["the puppy chewed a cable"] == max(usual, NICENESS)
    assert niceness["dog"] == usual


async def test_polls_grow_rare_while_nothing_is_written_and_resume_after(tmp_path, monkeypatch):
    class Counting(DecayWorker):
        poll_seconds, looks = 0.01, 0

        async def take(self, lane):
            Counting.looks += 1
            return []

    monkeypatch.setattr(assembly, "WORKERS", [*assembly.WORKERS[:-1], Counting])
    async with serve(tmp_path, bus={"enabled": False}) as app:
        await asyncio.sleep(1)
        quiet = Counting.looks
        assert quiet < 20  # Of a hundred.
        await app.add(turn(1, "fix the login test"))
        await app.until(lambda _: Counting.looks > quiet + 2)


def test_the_time_left_follows_the_fall_of_the_backlog_since_its_peak():
    pace = Pace()
    seen = [(100, 0), (1000, 10), (990, 11), (800, 20), (0, 60), (50, 70), (25, 80)]
    assert [pace.seconds_left(*each) for each in seen] == [None, None, None, 40, None, None, 10]
    assert [roughly(seconds) for seconds in (1, 42, 57, 1000, 7000)] == [
        f"about {time}" for time in ("5 seconds", "40 seconds", "1 minute", "17 minutes", "2 hours")
    ]


def test_replies_are_dated(daemon):
    with urlopen(f"{daemon.url}/health") as reply:
        assert len(reply.headers.get_all("Date")) == 1
