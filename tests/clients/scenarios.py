"""What is asked of each client: something said in one session reaches the model in the next."""

import subprocess
from contextlib import contextmanager

from tests.clients.model import ScriptedModel
from tests.clients.wire import Call
from tests.support.processes import Daemon, clean_environment
from tests.support.waiting import wait_until

DETAIL = "quillon-7431"
FACT = f"The staging database for the billing service is on the host {DETAIL}."
QUESTION = "Which host is the staging database for the billing service on?"


class Trial:
    def __init__(self, agent, model, daemon):
        self.agent, self.model, self.daemon = agent, model, daemon

    def connect(self, *options):
        self.daemon.cli("connect", self.agent.name, "--yes", "--no-import", *options)
        self.agent.finish_connecting()

    def session(self, prompt, answer, tool=None, **arguments):
        """Run a session in which the model calls memoryd's `tool`, if any, and then answers.

        Returns the requests that the model got.
        """
        pending = [tool] if tool else []

        def script(request):
            for name in request.tools:
                if pending and "memoryd" in name and name.endswith(f"_{tool}"):
                    pending.clear()
                    return Call(name, arguments)
            return answer

        start, self.model.script = len(self.model.requests), script
        printed = self.agent.say(prompt)
        requests = self.model.requests[start:]
        assert answer in printed, f"the client did not print the model's answer: {printed}"
        assert not pending, f"{tool} was not offered: {[request.tools for request in requests]}"
        return requests

    def stored(self, kind, field="text"):
        rows, request = [], {}
        while request is not None:
            page = self.daemon.api("export", request)
            rows, request = rows + page["rows"], page["next"]
        return [row[field] for row in rows if row["kind"] == kind]

    def settle(self, last_turn=None):
        """Wait until `last_turn` is captured and the workers are done."""

        def last_turn_is_stored():
            return last_turn in self.stored("turn")

        if last_turn:
            wait_until(last_turn_is_stored, timeout=30)
        assert self.daemon.api("wait", {"timeout": 60})["done"], "the workers did not finish"


@contextmanager
def trial(kind, clients, folder, mode="observe"):
    """A new user in `folder`, with a project, a daemon, and a client of a scripted model."""
    project = folder / "billing"
    project.mkdir(parents=True)
    agent = kind(clients, project, clean_environment(folder))
    subprocess.run(["git", "init", "--quiet"], cwd=project, env=agent.env, check=True)
    with ScriptedModel() as model:
        agent.point_at(model.url)
        gateway = {"MODE": mode, "ANTHROPIC_URL": model.url, "OPENAI_URL": model.url}
        settings = {f"MEMORYD_GATEWAY__{key}": value for key, value in gateway.items()}
        try:
            with Daemon(folder, **settings) as daemon:
                yield Trial(agent, model, daemon)
        finally:
            model.save(folder / "requests.jsonl")


def through_hooks(trial):
    trial.connect()
    trial.session(FACT, "Noted.")
    trial.settle("Noted.")
    second = trial.session(QUESTION, "That is the one.")
    assert any(request.mentions(DETAIL) for request in second), "the model was not told the fact"
    trial.settle("That is the one.")
    # Nothing twice, though hooks and the transcript both bring it, and nothing that was injected.
    turns = trial.stored("turn")
    assert sorted(turns) == sorted([FACT, "Noted.", QUESTION, "That is the one."]), turns


def through_mcp(trial):
    trial.connect()
    trial.session(FACT, "Noted.", "remember", text=FACT)
    trial.settle()
    *before, last = trial.session(QUESTION, "That is the one.", "recall", query=QUESTION)
    assert not any(request.mentions(DETAIL) for request in before), "the fact came another way"
    assert last.mentions(DETAIL), "recall did not bring the fact to the model"
    trial.settle("That is the one.")
    memories = trial.stored("memory")
    assert [text for text in memories if DETAIL in text] == [FACT], memories
    turns = trial.stored("turn")
    assert turns.count(FACT) == 1, turns
    assert not any("<memoryd" in text or "(fact, " in text for text in turns), turns


def through_gateway(trial):
    managed = trial.daemon.env["MEMORYD_GATEWAY__MODE"] == "manage"
    # First the gateway alone, so that neither hooks nor transcripts can do its work.
    trial.connect("--gateway")
    trial.agent.remove_hooks()
    (trial.daemon.home / "config.toml").write_text("")
    trial.daemon.cli("remember", FACT, cwd=trial.agent.project)
    trial.settle()
    first = trial.session(QUESTION, "That is the one.")
    told = any(request.mentions(DETAIL) for request in first)
    assert told == managed, f"the model was {'' if told else 'not '}told the fact"
    trial.settle("That is the one.")
    said = [QUESTION, "That is the one."]
    assert sorted(turns := trial.stored("turn")) == sorted(said), turns

    # Then with both of them, which bring the same turns again.
    trial.connect("--gateway")
    said += ["Thank you, that is all for today.", "Goodbye."]
    trial.session(*said[2:])
    trial.settle("Goodbye.")
    trial.daemon.cli("connect", trial.agent.name, "--gateway", "--import")
    trial.settle()
    assert sorted(turns := trial.stored("turn")) == sorted(said), turns
    assert set(projects := trial.stored("turn", "project")) == {"billing"}, projects
    sent = {name.lower() for request in trial.model.requests for name in request.headers}
    assert not sent & {"x-memoryd-token", "x-memoryd-project"}, sent
