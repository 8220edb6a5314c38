"""Copilot CLI: a session's events as JSON lines. VS Code writes the same for its hooks."""

import re
from pathlib import Path

from memoryd.agents import COPILOT
from memoryd.capture.formats.reader import Reader, Sent, Turns, sent, session_in_name
from memoryd.capture.formats.side_files import whole_output
from memoryd.capture.formats.values import Json, is_failure, mapping, prose, string
from memoryd.schemas.settings import Limits

_KINDS = ("session.start", "user.message", "assistant.message")
_FROM_HOOKS = re.compile(r'\n\nTool "[^"\n]{1,200}" \w+\. Additional guidance from \w+ hooks:\n')
_ENDING = re.compile(r"<(?:shellId: \S+ completed|exited) with exit code (-?\d+)>\s*\Z")
_SIDE_FILE = re.compile(r"Output too large .*? Saved to: (.+-copilot-tool-output-[\w-]+\.txt)\n")
_ANSWER = re.compile(r"User (?:responded|selected): ")
_NOTICE_LENGTH = 1000


class CopilotReader(Reader):
    agent = COPILOT.name

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self._main = session_in_name(path.parent.name if path.stem == "events" else path.name)
        self._sent: dict[str, list[Sent]] = {}
        self._hooks_reasons: list[str] = []
        # By the id of a call that has no result yet.
        self._questions: dict[str, str] = {}
        self._refusals: dict[str, str] = {}

    @staticmethod
    def claims(record: Json) -> bool:
        return record.get("type") in _KINDS and "data" in record

    def feed(self, record: Json, position: int) -> Turns:
        data, source_id = mapping(record.get("data")), string(record.get("id")) or str(position)
        subagent = string(record.get("agentId") or data.get("parentToolCallId"))
        self.set_session(subagent or self._main, self._main if subagent else "")
        self.set_time(record.get("timestamp"))
        self._note(record.get("type"), data)
        turns = list(self._turns(record.get("type"), source_id, data))
        if not subagent:
            self._sent[source_id] = [sent(turn) for turn in turns if not turn.withdrawn]
        yield from turns

    def _note(self, kind: object, data: Json) -> None:
        """Keep what an event says about the turns that follow."""
        match kind:
            case "session.start" | "session.resume":
                self._main = string(data.get("sessionId")) or self._main
                self._place(mapping(data.get("context")))
            case "session.context_changed":
                self._place(data)
            case "hook.end" if (output := mapping(data.get("output"))).get("decision") == "block":
                self._hooks_reasons.append(string(output.get("reason")).strip())
            case "permission.completed":
                verdict = mapping(data.get("result"))
                if verdict.get("kind") == "denied-interactively-by-user":
                    self._refusals[string(data.get("toolCallId"))] = string(verdict.get("feedback"))

    def _turns(self, kind: object, source_id: str, data: Json) -> Turns:
        match kind:
            case "user.message":
                yield from self._prompt(source_id, data)
            case "assistant.message":
                yield from self.reply(source_id, prose(data.get("content")))
            case "tool.execution_start":
                yield from self._call(source_id, data)
            # VS Code may leave the result out, which is not the same as an empty one.
            case "tool.execution_complete" if "result" in data or not data.get("success"):
                yield from self._result(source_id, data)
            case "session.compaction_complete":
                yield from self.summary(source_id, string(data.get("summaryContent")))
            case "session.snapshot_rewind":
                while string(data.get("upToEventId")) in self._sent:
                    yield from self.withdraw(self._sent.popitem()[1])

    def _place(self, context: Json) -> None:
        host, repository = string(context.get("repositoryHost")), string(context.get("repository"))
        on_github = context.get("hostType") == "github" and host and repository
        self.locate(
            string(context.get("cwd")), f"https://{host}/{repository}" if on_github else None
        )
        self.set_branch(string(context.get("branch")))

    def _prompt(self, source_id: str, data: Json) -> Turns:
        """A hook that keeps the agent from stopping has its reason saved like a typed prompt."""
        text, reasons, self._hooks_reasons = prose(data.get("content")), self._hooks_reasons, []
        from_hook = any(reason and reason in text for reason in reasons)
        injected = data.get("source") not in (None, "user") or data.get("isAutopilotContinuation")
        return self.prompt(source_id, text, "harness" if from_hook or injected else "person")

    def _call(self, source_id: str, data: Json) -> Turns:
        call_id, tool = string(data.get("toolCallId")), string(data.get("toolName"))
        if COPILOT.kind_of(tool) == "ask":
            self._questions[call_id] = string(mapping(data.get("arguments")).get("question"))
        return self.call(source_id, call_id, tool, data.get("arguments"))

    def _result(self, source_id: str, data: Json) -> Turns:
        call_id, error = string(data.get("toolCallId")), mapping(data.get("error"))
        text = string(mapping(data.get("result")).get("content")) or string(error.get("message"))
        text = _FROM_HOOKS.split(text, maxsplit=1)[0]
        if call_id in self._questions and (answer := _ANSWER.match(text)):
            answers = [(self._questions.pop(call_id), text[answer.end() :])]
            return self.answered(source_id, call_id, answers)
        if call_id in self._refusals or error.get("code") == "rejected":
            return self.declined(source_id, call_id, text, self._refusals.pop(call_id, ""))
        failed = data.get("success") is False
        runs = COPILOT.kind_of(self.tool_of(call_id)) in ("shell", "process")
        if runs and (ending := _ENDING.search(text, max(len(text) - _NOTICE_LENGTH, 0))):
            text, failed = text[: ending.start()].rstrip(), failed or is_failure(ending[1])
        if saved := _SIDE_FILE.match(text[:_NOTICE_LENGTH]):  # It is deleted as Copilot exits.
            text = whole_output(saved[1], Path(saved[1]).parent, self.limits) or text
        return self.result(source_id, call_id, text, failed=failed)
