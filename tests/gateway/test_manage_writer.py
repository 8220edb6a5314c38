"""Manage mode while the store's writer is held. A request that waited for it would never end."""

import json
import sqlite3
import uuid
from contextlib import closing
from itertools import pairwise

import httpx2
import pytest

from memoryd.schemas.errors import StoreError
from memoryd.store.tables.gateway import Edits
from tests.support.conversation import Conversation
from tests.support.upstream import CHAT, MESSAGES, RESPONSES, Reply, error, too_long
from tests.support.waiting import wait_until

RULE = "Releases of the harbour service are tagged from the trunk branch only."


def begin(managed, route):
    """A conversation, and the rule that its briefing will hold."""
    managed.upstream.reset(Reply("Done.", thinking="That is simple."))
    talk = Conversation(managed, route, project=f"harbour-{uuid.uuid4().hex[:8]}")
    managed.run(managed.memory.call("resume", worker="encoding"))
    rule = managed.run(managed.memory.remember(RULE, talk.project))
    wait_until(lambda: RULE in managed.run(managed.memory.context(talk.project)))
    managed.run(managed.memory.call("pause", worker="encoding"))
    return talk, rule


def turns_of(managed, talk):
    return [t for t in managed.run(managed.memory.rows("turn")) if t["project"] == talk.project]


def stored_edits(managed, talk):
    with closing(sqlite3.connect(f"file:{managed.memory.home.database}?mode=ro", uri=True)) as db:
        query = "SELECT body FROM edits WHERE conversation LIKE ?"
        return db.execute(query, [f"% {talk.session}"]).fetchall()


@pytest.mark.parametrize("route", [MESSAGES, CHAT, RESPONSES])
def test_edits_are_made_and_replayed_now_and_stored_later(managed, route):
    (talk, _), upstream = begin(managed, route), managed.upstream
    with managed.writer_held():
        for n in range(8):
            talk.say(f"Look at crane {n}. {'ebb' * 2600}").send()
        upstream.script.insert(0, error(route, too_long(route, 9, 8)))
        talk.say("And the next?").send()
        talk.say("Thank you.").post()
    sent = list(upstream.requests)
    assert upstream.rejections == []
    assert RULE in json.dumps(sent[0].messages)
    cuts = sum(not after.extends(before) for before, after in pairwise(sent))
    assert cuts in (2, 3)  # One or two for room, and one for the refusal.

    wait_until(lambda: len(turns_of(managed, talk)) == 20)
    wait_until(lambda: len(stored_edits(managed, talk)) == 10 + cuts)
    talk.post()
    assert upstream.requests[-1].data == sent[-1].data


def test_a_chain_of_responses_stays_one_session_in_order(managed):
    (talk, _), prompts = begin(managed, RESPONSES), [f"Look at crane {n}." for n in range(4)]
    body, headers = talk.body() | {"store": True}, {"x-memoryd-project": talk.project}
    with managed.writer_held(), httpx2.Client(headers=headers, trust_env=False) as client:
        for prompt in prompts:
            reply = client.post(managed.url + RESPONSES, json=body | {"input": prompt}, timeout=60)
            body["previous_response_id"] = reply.json()["id"]
    wait_until(lambda: len(turns_of(managed, talk)) == 8)
    turns = turns_of(managed, talk)
    assert [turn["text"] for turn in turns] == [t for prompt in prompts for t in (prompt, "Done.")]
    assert len({turn["session"] for turn in turns}) == 1


@pytest.mark.parametrize("forgotten", [False, True])
def test_an_edit_that_failed_to_be_stored_holds_until_a_forget(managed, monkeypatch, forgotten):
    async def full(*_):
        raise StoreError("the disk is full")

    talk, rule = begin(managed, CHAT)
    with monkeypatch.context() as patch:
        patch.setattr(Edits, "save", full)
        talk.say("Good morning.").send()
        if forgotten:
            managed.run(managed.memory.call("forget", id=rule.id))
    talk.say("Good evening.").send()
    first, second = managed.upstream.requests
    assert RULE.encode() in first.data
    assert (RULE.encode() in second.data, second.extends(first)) == (not forgotten,) * 2
    stored = wait_until(lambda: stored_edits(managed, talk))
    assert (RULE in json.dumps(stored)) != forgotten
