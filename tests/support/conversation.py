"""An agent's side of a conversation with a model API: it keeps its history and resends it all."""

import json
import uuid
from contextlib import closing
from http.client import HTTPConnection

from tests.support.processes import Response
from tests.support.upstream import CHAT, MESSAGES, RESPONSES

SYSTEM = "You are a coding agent. Read before you write, and run the tests. " * 10
BREAKPOINT = {"cache_control": {"type": "ephemeral"}}


class Conversation:
    """Talks to `server.url`: the gateway, or the upstream itself."""

    def __init__(self, server, route=MESSAGES, project="harbour", **fields):
        self.server, self.route, self.project, self.fields = server, route, project, fields
        self.session = str(uuid.uuid4())
        self.history = []

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        return self

    def give(self, *results):
        """Add tool results, each a call's id and its output."""
        if self.route == MESSAGES:
            blocks = [{"type": "tool_result", "tool_use_id": c, "content": o} for c, o in results]
            return self.say(blocks)
        for call, output in results:
            if self.route == CHAT:
                item = {"role": "tool", "tool_call_id": call, "content": output}
            else:
                item = {"type": "function_call_output", "call_id": call, "output": output}
            self.history.append(item)
        return self

    def body(self):
        tools = [{"name": name, "description": name} for name in ("read", "edit", "shell")]
        schema, body = {"type": "object"}, {"model": "scripted"}
        if self.route == MESSAGES:
            body |= {"max_tokens": 2048, "thinking": {"type": "enabled", "budget_tokens": 1024}}
            body["tools"] = [tool | {"input_schema": schema} for tool in tools]
            body["tools"][-1] |= BREAKPOINT
            body["system"] = [{"type": "text", "text": SYSTEM} | BREAKPOINT]
            body["messages"] = _with_breakpoints(self.history)
        elif self.route == CHAT:
            body["tools"] = [{"type": "function", "function": tool} for tool in tools]
            body["messages"] = [{"role": "system", "content": SYSTEM}, *self.history]
        else:
            body["tools"] = [tool | {"type": "function", "parameters": schema} for tool in tools]
            body |= {"instructions": SYSTEM, "input": list(self.history), "store": False}
        return body | self.fields

    def post(self, body=None, route=None):
        """Send a request, and keep nothing of the reply."""
        self.data = json.dumps(body or self.body()).encode()
        name = "x-claude-code-session-id" if self.route == MESSAGES else "session_id"
        headers = {
            "content-type": "application/json",
            "x-api-key": "dummy",
            "x-memoryd-token": getattr(self.server, "token", ""),
            "x-memoryd-project": self.project,
            name: self.session,
        }
        address = self.server.url.removeprefix("http://")
        with closing(HTTPConnection(address, timeout=110)) as connection:
            connection.request("POST", route or self.route, self.data, headers)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())

    def send(self):
        """Send the history, and add the reply to it."""
        response = self.post()
        assert response.status == 200, response.body
        reply = response.json()
        if self.route == RESPONSES:
            self.history += reply["output"]
        elif self.route == CHAT:
            self.history.append(reply["choices"][0]["message"])
        else:
            self.history.append({"role": "assistant", "content": reply["content"]})
        return reply


def _with_breakpoints(history):
    """The last two user messages get one each, which with the tools' and the system's is four."""
    messages = list(history)
    for index in [i for i, message in enumerate(messages) if message["role"] == "user"][-2:]:
        content = messages[index]["content"]
        *rest, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
        messages[index] = {"role": "user", "content": [*rest, last | BREAKPOINT]}
    return messages
