"""An agent's session as the service meets it: its turns, and the events of its hooks."""

import json
import uuid

from tests.support.service import turn


async def say(memoryd, session, *turns, **place):
    """Each of the turns is a text, or a text and its fields. Then the session goes idle."""
    for each in turns:
        text, fields = (each, {}) if isinstance(each, str) else each
        memoryd.clock.now += 10
        await memoryd.add(turn(memoryd.clock.now, text, session=session, **place | fields))
    await memoryd.wait()


def agent(text):
    return text, {"role": "assistant"}


def run(command, output, call_id=None, tool="Bash", **fields):
    """A call and its result."""
    call = {"role": "tool", "tool": tool, "call_id": call_id or uuid.uuid4().hex}
    return (command, call | {"form": "call"}), (output, call | fields)


def edit(path, old="before", new="after"):
    arguments = f"{path}\nold_string: {old}\nnew_string: {new}"
    return run(arguments, f"The file {path} has been updated.", tool="Edit")


async def answer(memoryd, name, agent="claude-code", **fields):
    """All that a hook would print, parsed."""
    event = {"hook_event_name": name, "session_id": "s1", "cwd": "/gone/shop"} | fields
    reply = await memoryd.call("hook", agent=agent, id=uuid.uuid4().hex, event=event)
    return json.loads(reply.output or "{}")


async def send(memoryd, name, agent="claude-code", **fields):
    """What an event adds to the agent's context."""
    output = await answer(memoryd, name, agent, **fields)
    return output.get("hookSpecificOutput", {}).get("additionalContext", "")


async def ask(memoryd, prompt, **fields):
    return await send(memoryd, "UserPromptSubmit", prompt=prompt, **fields)


async def reflections(memoryd, kind, state="active"):
    rows = await memoryd.rows("memory")
    return [r["text"] for r in rows if r["reflection_kind"] == kind and r["state"] == state]


def block(context, tag):
    """The text inside one block of a context."""
    return context.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]
