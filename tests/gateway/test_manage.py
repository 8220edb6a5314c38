"""Manage mode, through a real daemon, against an upstream that refuses what providers refuse."""

import json
import re
import uuid
from itertools import count, pairwise

import pytest

from memoryd.text.quoting import WRAPPER
from tests.support import Daemon
from tests.support.conversation import Conversation
from tests.support.upstream import (
    CHAT,
    COUNT,
    MESSAGES,
    RESPONSES,
    Reply,
    error,
    too_long,
    upstream_server,
)
from tests.support.waiting import wait_until

WINDOW = 16_000
RULE = "Releases of the harbour service are tagged from the trunk branch only."
FACT = "The tide table cache expires after eleven minutes."
QUESTION = "When does the tide table cache expire?"
FILLER = "ebb" * 40 + " "  # One word, so that it is quick to embed.

every_api = pytest.mark.parametrize("route", [MESSAGES, CHAT, RESPONSES])
numbers = count()


def settings(upstream, mode="manage"):
    return {
        "MEMORYD_GATEWAY__MODE": mode,
        "MEMORYD_GATEWAY__WINDOW_TOKENS": WINDOW,
        "MEMORYD_GATEWAY__ANTHROPIC_URL": upstream.url,
        "MEMORYD_GATEWAY__OPENAI_URL": upstream.url,
    }


@pytest.fixture(scope="module")
def provider():
    with upstream_server(strict=True, window=WINDOW) as server:
        yield server


@pytest.fixture
def upstream(provider):
    provider.reset(Reply("Done.", thinking="That is simple."))
    provider.window = WINDOW
    return provider


@pytest.fixture(scope="module")
def gateway(provider, tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("manage"), **settings(provider)) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def distiller(provider, tmp_path_factory):
    """A gateway whose segments are so short that a few turns make a meta."""
    env = {"MEMORYD_DISTILLATION__SEGMENT_TOKENS": 200, "MEMORYD_CONSOLIDATION__KEEP": 1}
    with Daemon(tmp_path_factory.mktemp("distil"), **settings(provider), **env) as daemon:
        yield daemon


def begin(gateway, route=MESSAGES, **fields):
    return Conversation(gateway, route, project=f"harbour-{next(numbers)}", **fields)


def remember(talk, text):
    talk.server.api("memories", {"text": text, "project": talk.project})


def words(tokens):
    return f"Berth {next(numbers)} was checked. " + FILLER * (tokens * 4 // len(FILLER))


def chat(talk, turns, tokens=0):
    for _ in range(turns):
        talk.say(f"Please look at crane {next(numbers)}. {words(tokens)}").send()


def work(talk, upstream, steps, *, output=0, arguments=0, thinks=True):
    """Steps of a tool loop, each with two calls. It is left with results to send."""
    for _ in range(steps):
        calls = [(f"call_{next(numbers)}", "edit", {"text": words(arguments // 2)}) for _ in "ab"]
        upstream.script = [Reply("", calls, "One more." if thinks else None)]
        talk.send()
        talk.give(*((call[0], words(output // 2)) for call in calls))
    upstream.script = [Reply("Done.", thinking="That was all.")]


def text(part):
    return json.dumps(part)


def cuts(upstream):
    """The requests that do not extend the one before."""
    return [after for before, after in pairwise(upstream.requests) if not after.extends(before)]


def last_layer(gateway):
    lines = (gateway.home / "memoryd.log").read_text().splitlines()
    return json.loads([line for line in lines if "history cut" in line][-1])["layer"]


def distillations(talk):
    return exported(talk, "distillation")


def wait_for_capture(talk):
    """A cut does not wait for the store, and this provider answers faster than that writes."""
    for call in re.findall(r'"call_\d+"', text(talk.history))[-1:]:
        wait_until(lambda call=call: call in text(exported(talk, "turn")))


def exported(talk, kind):
    found, request = [], {"kind": kind}
    while request and request["kind"] == kind:
        page = talk.server.api("export", request)
        found += [row for row in page["rows"] if row.get("session") == talk.session]
        request = page["next"]
    return found


def metas(talk):
    talk.server.api("wait", {})
    return [row for row in distillations(talk) if row["generation"] and not row["archived"]]


@every_api
def test_fault_28_each_request_begins_with_the_one_before(gateway, upstream, route):
    talk = begin(gateway, route)
    remember(talk, RULE)
    talk.say("Good morning.").send()
    remember(talk, FACT)
    talk.say(QUESTION).send()
    talk.say(QUESTION).send()

    first, second, third = upstream.requests
    assert cuts(upstream) == []
    assert RULE in text(first.messages[-1])
    assert FACT in text(second.messages[-1])
    assert (text(third.body).count(RULE), text(third.body).count(FACT)) == (1, 1)


@every_api
def test_a_retry_and_a_rewind_get_the_same_edits(gateway, upstream, route):
    talk = begin(gateway, route)
    remember(talk, RULE)
    talk.say("Good morning.").send()
    earlier = talk.say(QUESTION).body()
    talk.post()
    remember(talk, FACT)
    talk.send()
    chat(talk, 2)
    talk.post(earlier)
    assert upstream.requests[1].data == upstream.requests[2].data == upstream.requests[-1].data

    del talk.history[talk.history.index({"role": "user", "content": QUESTION}) :]
    talk.say("How soon does the tide table cache expire?").send()
    assert upstream.requests[-1].extends(upstream.requests[0])
    assert FACT in text(upstream.requests[-1].messages[-1])


def test_edits_outlive_a_killed_daemon(gateway, upstream):
    talks, sent = [begin(gateway, route) for route in (MESSAGES, CHAT, RESPONSES)], []
    for talk in talks:
        remember(talk, RULE)
        chat(talk, 8, tokens=2000)
        remember(talk, FACT)
        talk.say(QUESTION).post()
        sent.append(upstream.requests[-1].data)
        assert FACT.encode() in sent[-1]
        assert len(sent[-1]) < len(talk.data)
    gateway.kill()
    gateway.start()
    for talk in talks:
        talk.send()
    assert [request.data for request in upstream.requests[-3:]] == sent
    assert upstream.rejections == []


def test_edits_hold_for_a_client_that_drops_its_oldest_thinking(gateway, upstream):
    talk = begin(gateway)
    chat(talk, 1)
    remember(talk, FACT)
    talk.say(QUESTION).send()
    del talk.history[1]["content"][0]
    chat(talk, 1)
    assert upstream.rejections == []
    assert FACT in text(upstream.requests[-1].messages[2])


def test_a_forked_session_goes_on(gateway, upstream):
    talk = begin(gateway)
    remember(talk, RULE)
    chat(talk, 2)
    talk.session = str(uuid.uuid4())
    chat(talk, 3)
    assert len(upstream.rejections) <= 1
    assert upstream.requests[-1].extends(upstream.requests[-2])


def test_observe_changes_no_byte(start_daemon, upstream):
    upstream.window = 10 * WINDOW
    daemon = start_daemon(**settings(upstream, "observe"))
    for route in (MESSAGES, CHAT, RESPONSES):
        talk = begin(daemon, route)
        remember(talk, FACT)
        for prompt in (QUESTION, words(WINDOW), QUESTION):
            talk.say(prompt).send()
            assert upstream.requests[-1].data == talk.data


def test_count_tokens_gets_the_same_rewrite(gateway, upstream):
    talk = begin(gateway)
    # Counting never cuts, so this stops at a cut, when there is most room for the question.
    while not cuts(upstream):
        chat(talk, 1, tokens=2000)
    remember(talk, FACT)
    counted = talk.say(QUESTION).post(route=COUNT)
    talk.send()
    counting, sent = upstream.requests[-2:]
    assert counting.data == sent.data != talk.data
    assert counted.json() == {"input_tokens": sent.tokens}


@every_api
def test_each_layer_holds_the_meta(distiller, upstream, route, request):
    talk = begin(distiller, route)
    chat(talk, 18, tokens=250)
    (meta,) = wait_until(lambda: metas(talk))
    folded = set(range(int(meta["first_turn"][1:]), int(meta["last_turn"][1:]) + 1))
    distiller.api("workers/pause", {"worker": "consolidation"})
    request.addfinalizer(lambda: distiller.api("workers/resume", {"worker": "consolidation"}))

    def until_cut(step):
        before = len(cuts(upstream))
        for _ in range(30):
            wait_for_capture(talk)
            step()
            if len(cuts(upstream)) > before:
                sent = text(cuts(upstream)[-1].messages)
                cited = set(map(int, re.findall(r"t(\d+) asked", sent)))
                assert cited & folded
                return last_layer(distiller), sent
        pytest.fail("nothing was cut")

    layer, sent = until_cut(lambda: chat(talk, 1, tokens=700))
    assert layer == 1
    assert "Output left out" not in sent

    talk.say("Now repaint every crane.")
    layer, sent = until_cut(lambda: work(talk, upstream, 1, output=1000))
    assert layer == 2
    assert "Now repaint every crane." in sent
    turn_id = sent.partition("memoryd holds it as ")[2].partition(".")[0]
    assert FILLER in distiller.api("show", {"id": turn_id})["item"]["text"]

    while layer == 2:  # With a short history, the whole turn may fit once more.
        layer, sent = until_cut(lambda: work(talk, upstream, 1, arguments=1000))
    assert layer == 3
    assert "Now repaint every crane." in sent

    layer, sent = until_cut(lambda: work(talk, upstream, 1, output=2 * WINDOW))
    assert layer == 4
    assert "Now repaint every crane." in sent
    assert upstream.rejections == []


@every_api
@pytest.mark.parametrize("interleaved", [True, False])
def test_a_long_tool_loop_with_thinking_is_cut_in_its_middle(gateway, upstream, route, interleaved):
    talk = begin(gateway, route)
    chat(talk, 1)
    talk.say("Now repaint every crane.")
    work(talk, upstream, 1)
    work(talk, upstream, 40, output=400, arguments=400, thinks=interleaved)
    talk.send()
    chat(talk, 1)
    assert upstream.rejections == []
    assert 2 <= len(cuts(upstream)) <= 8
    assert all("Now repaint every crane." in text(cut.messages) for cut in cuts(upstream))


def instruct(talk, content, **fields):
    role = "developer" if talk.route == RESPONSES else "system"
    talk.history.append({"role": role, "content": content, **fields})
    return talk


def instructions(request):
    return [m for m in request.messages if m.get("role") in ("system", "developer")]


@every_api
@pytest.mark.parametrize("opening", [0, 3000])
def test_a_cut_keeps_system_and_developer_messages(gateway, upstream, route, opening):
    talk = begin(gateway, route)
    orders = ["The folder is /srv/harbour.", "The dredging skill is loaded.", "Ask before a push."]
    instruct(talk.say(f"Good morning. {words(opening)}"), orders[0]).send()
    instruct(talk.say("Load the skill."), orders[1]).send()
    chat(talk, 7, tokens=2000)
    between_turns = cuts(upstream)[-1]
    talk.say("Now repaint every crane.")
    work(talk, upstream, 1)
    instruct(talk, orders[2])
    work(talk, upstream, 8, arguments=2000)
    talk.send()
    chat(talk, 2)

    assert upstream.rejections == []
    # Either prompt may bring a cut, as the history's size depends on how far the workers have got.
    assert any(after.extends(before) for before, after in pairwise(upstream.requests[-3:]))
    for cut, given in [(between_turns, orders[:2]), (cuts(upstream)[-1], orders)]:
        assert "Load the skill." not in [message.get("content") for message in cut.messages]
        assert re.findall("|".join(orders), text(instructions(cut))) == given
        assert re.findall("|".join(orders), text(cut.messages)) == given


def test_joined_system_messages_keep_their_settings_and_lose_what_has_lapsed(gateway, upstream):
    talk = begin(gateway)
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "shell"}}
    instruct(talk.say("Good morning."), "Be exact.", output_config={"effort": "low"}).send()
    instruct(talk.say("Think harder."), [], output_config={"effort": "high"}).send()
    instruct(talk.say("Quickly now."), "One line only.", clear_at="next_user_message").send()
    instruct(talk.say("Stay out of the shell."), [removal]).send()
    chat(talk, 7, tokens=2000)
    assert instructions(cuts(upstream)[-1]) == [
        {
            "role": "system",
            "content": [{"type": "text", "text": "Be exact."}, removal],
            "output_config": {"effort": "high"},
        }
    ]


@every_api
@pytest.mark.parametrize("alike", [True, False])
def test_an_instruction_at_every_turn_never_fills_the_window(gateway, upstream, route, alike):
    talk = begin(gateway, route)
    instruct(talk.say("Good morning."), "The folder is /srv/harbour.").send()
    for n in range(14):
        instruct(talk.say(f"Crane {n}?"), f"Reminder {0 if alike else n}. {FILLER * 75}").send()
    assert upstream.rejections == []
    kept = text(instructions(upstream.requests[-1]))
    assert "/srv/harbour" in kept
    assert f"Reminder {0 if alike else 13}." in kept


def test_a_cut_keeps_the_prompt_that_interrupted_a_loop(gateway, upstream):
    talk = begin(gateway).say("Repaint every crane.")
    work(talk, upstream, 1)
    talk.history[-1]["content"].append({"type": "text", "text": "No, oil them instead."})
    work(talk, upstream, 10, arguments=1500)
    assert "No, oil them instead." in text(cuts(upstream)[-1].messages)


@every_api
def test_one_huge_tool_output_keeps_both_its_ends(gateway, upstream, route):
    talk = begin(gateway, route).say("Read the log.")
    upstream.script.insert(0, Reply("", [("call_log", "read", {})], "It may be long."))
    talk.send()
    talk.give(("call_log", f"First line\n{words(10 * WINDOW)}\nLast line")).send()
    chat(talk, 1)
    _, clipped, following = upstream.requests
    assert all(end in text(clipped.messages) for end in ("First line", "Last line"))
    assert following.extends(clipped)


@every_api
def test_too_long_is_retried_a_layer_higher(gateway, upstream, route):
    talk = begin(gateway, route)
    for layer in (1, 2):
        upstream.window = WINDOW // (1 + layer)
        while len(upstream.rejections) < layer and len(upstream.requests) < 60:
            chat(talk, 1, tokens=400)
        refused, retried = upstream.requests[-2:]
        assert refused.rejection
        assert retried.tokens < refused.tokens
        assert last_layer(gateway) == layer
    chat(talk, 8, tokens=400)
    assert len(upstream.rejections) == 2


@every_api
@pytest.mark.parametrize("is_too_long", [True, False])
def test_only_too_long_is_retried_and_only_once(gateway, upstream, route, is_too_long):
    talk = begin(gateway, route)
    chat(talk, 4, tokens=400)
    message = too_long(route, 9, 8) if is_too_long else "Invalid 'tools[0].name': string too long."
    upstream.reset(error(route, message))
    response = talk.say("And the next?").post()
    assert (response.status, response.body) == (400, upstream.requests[-1].sent)
    assert len(upstream.requests) == 1 + is_too_long


@every_api
@pytest.mark.parametrize("cache", [True, False])
def test_repeated_cache_misses_bring_the_meta_sooner(distiller, upstream, route, cache):
    upstream.reset(Reply("Done.", cache=cache))
    talk = begin(distiller, route)
    chat(talk, 1, tokens=4200)
    chat(talk, 9, tokens=250)
    wait_until(lambda: distiller.api("wait", {}) and len(distillations(talk)) > 6)
    assert wait_until(lambda: bool(metas(talk)) != cache)


@every_api
@pytest.mark.parametrize("stream", [True, False])
def test_usage_reaches_the_client_unaltered(gateway, upstream, route, stream):
    talk = begin(gateway, route)
    chat(talk, 8, tokens=2000)
    extra = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    response = talk.post(talk.say("And the next?").body() | extra)
    request = upstream.requests[-1]
    assert request.tokens < len(talk.data) // 4
    assert response.body == request.sent
    assert json.dumps(request.usage).encode() in response.body


def test_history_held_by_the_server_is_added_to_but_never_cut(gateway, upstream):
    talk = begin(gateway, RESPONSES)
    remember(talk, FACT)
    talk.post(talk.body() | {"previous_response_id": "resp_1", "input": QUESTION})
    (message,) = upstream.requests[-1].messages
    assert all(part in text(message) for part in (QUESTION, FACT, f"<{WRAPPER}"))
