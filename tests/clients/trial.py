"""A new user with a project, a daemon, and a real client of a scripted model."""

import json
import subprocess
import time
from contextlib import contextmanager

from memoryd.briefing.recent import SESSIONS_READ
from memoryd.capture.projects import identify
from tests.clients.model import ScriptedModel
from tests.clients.wire import Call
from tests.support.processes import Daemon, clean_environment
from tests.support.waiting import wait_until

ADDED = "added"


class Trial:
    def __init__(self, agent, model, daemon):
        self.agent, self.model, self.daemon = agent, model, daemon
        self.project = identify(str(agent.project)).model_dump()

    def connect(self, *options):
        self.daemon.cli("connect", self.agent.name, "--yes", "--no-import", *options)
        self.agent.finish_connecting()

    def remember(self, text, **fields):
        self.daemon.api("memories", {"project": self.project, "text": text, **fields})
        self.settle()

    def add_old_session(self, prompt):
        """Store a prompt, and enough later sessions to put it out of the briefing's reach.

        No client ran them. The ids of their turns start with ADDED.
        """
        turns = [
            {"project": self.project, "session": f"{ADDED}-{n}", "source_id": f"{ADDED}-{n}"}
            | {"role": "user", "text": text, "at": time.time() - 3600 + n}
            for n, text in enumerate([prompt, *["Please tidy the export job."] * SESSIONS_READ])
        ]
        self.daemon.api("turns", {"turns": turns})
        self.settle()

    def session(self, prompt, *replies, how="new", report=None):
        """Give a prompt, and return the main agent's requests and then its subagent's.

        The model gives `replies` in turn. One that is a function is called for the reply.
        """
        pending, main, delegated = list(replies), [], []

        def script(request):
            if report and self.agent.is_subagent(request, prompt):
                delegated.append(request)
                # A call that waits for the report would miss one that came before it.
                wait_until(lambda: not isinstance(pending[0], Call))
                return self.agent.report(report)
            main.append(request)
            reply = pending.pop(0) if pending else "The script has ended."
            return reply() if callable(reply) else reply

        self.model.script = script
        printed = self.agent.say(prompt, how)
        assert replies[-1] in printed, f"the client did not print the model's answer: {printed}"
        assert len(main) == len(replies), f"{len(main)} requests for {len(replies)} replies"
        return main, delegated

    def stored(self, kind):
        rows, request = [], {}
        while request is not None:
            page = self.daemon.api("export", request)
            rows, request = rows + page["rows"], page["next"]
        return [row for row in rows if row["kind"] == kind]

    def notes_by(self, writer):
        notes = self.daemon.api("notes/list", {"project": self.project})["notes"]
        return {note["text"] for note in notes if note["writer"] == writer}

    def settle(self):
        """Wait until all that the client wrote is captured, and the workers are done."""
        assert self.daemon.api("wait", {"timeout": 100})["done"], "the workers did not finish"


@contextmanager
def trial(kind, clients, folder, mode):
    """A trial in `folder`, which afterwards holds the model's requests and the stored turns."""
    project = folder / "billing"
    project.mkdir(parents=True)
    agent = kind(clients, project, clean_environment(folder))
    subprocess.run(["git", "init", "--quiet"], cwd=project, env=agent.env, check=True)
    with ScriptedModel() as model:
        agent.point_at(model.url)
        gateway = {"MODE": mode, "ANTHROPIC_URL": model.url, "OPENAI_URL": model.url}
        settings = {f"MEMORYD_GATEWAY__{key}": value for key, value in gateway.items()}
        settings["MEMORYD_HOOK_SECONDS"] = agent.env["MEMORYD_HOOK_SECONDS"]  # For `connect`.
        with Daemon(folder, **settings) as daemon:
            running = Trial(agent, model, daemon)
            try:
                yield running
            finally:
                model.save(folder / "requests.jsonl")
                (folder / "turns.json").write_text(json.dumps(running.stored("turn"), indent=2))
