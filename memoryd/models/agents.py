"""Using the user's own agent as a chat model: run headless, with no tools, hooks or transcript."""

import asyncio
import json
import os
import re
import shutil
import signal
import sys
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from memoryd.agents import CODEX
from memoryd.distill.prompts import Question
from memoryd.models.completion import ChatError, Completion, clean, count_usage
from memoryd.schemas.settings import MIB, LlmSettings
from memoryd.text.quoting import OWN_CALL

PROGRAMS = {"claude-code": "claude", "codex": "codex"}
_OUTPUT_BYTES = 8 * MIB  # Codex's catalogue of models is the longest.
# Each vendor's small model. For Codex, the first that its catalogue has of that family.
CHEAP_CLAUDE, CHEAP_CODEX_FAMILIES = "haiku", ("-luna", "-mini")
# Claude Code fails a reply that passes its limit, and any thinking counts towards that.
LEAST_OUTPUT_TOKENS = 4096
_BYTES_IN_A_TOKEN = 8  # More than any takes on average.

# A client attaches the file that a prompt names after `@`, and the skill or plugin after `$`.
# A word joiner on each side keeps it from seeing a name, and a model reads past it.
_JOINER = "\u2060"
_MENTION = re.compile(r"(?<![A-Za-z0-9])@|\$(?=[\w:-])")

# Runs a command, and kills its process group once a pipe closes. The system closes that pipe even
# if the daemon is killed, and so nothing is left running.
_GUARD = """
import os, signal, subprocess, sys, threading
def watch():
    os.read(int(sys.argv[1]), 1)
    os.killpg(0, signal.SIGKILL)
threading.Thread(target=watch, daemon=True).start()
os._exit(subprocess.call(sys.argv[2:]) & 255)
"""

# Each gives Codex a tool, or runs something beside the model.
_CODEX_FEATURES = (
    *("apps", "browser_use", "code_mode", "code_mode_only", "computer_use", "daemon_auto_start"),
    *("goals", "hooks", "image_generation", "memories", "multi_agent", "multi_agent_v2", "plugins"),
    *("shell_snapshot", "shell_tool", "sleep_tool", "tool_suggest", "unified_exec", "view_image"),
    *("fast_mode", "ultrafast_mode", "unbounded_connection_retries"),
)
_CODEX_SETTINGS = (
    'approval_policy="never"',
    'web_search="disabled"',
    "agents.enabled=false",
    'developer_instructions=""',
    "include_environment_context=false",
    "include_permissions_instructions=false",
    "notify=[]",
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "tools.experimental_request_user_input.enabled=false",
    "tools.update_plan.enabled=false",
)
# The rest of Codex's tools come with each model's entry in its catalogue.
_NO_TOOLS: dict[str, object] = {
    "apply_patch_tool_type": None,
    "default_service_tier": None,  # Some models would be asked at the priority price.
    "experimental_supported_tools": [],
    "multi_agent_version": None,
    "supports_search_tool": False,
    "tool_mode": None,
}


async def complete(settings: LlmSettings, prompt: Question) -> Completion:
    name = settings.agent_program or PROGRAMS[settings.agent or ""]
    program = _find(name)
    ask = _ask_codex if settings.agent == "codex" else _ask_claude_code
    inert = replace(
        prompt,
        instructions=f"{OWN_CALL}\n{prompt.instructions}",
        data=_MENTION.sub(rf"{_JOINER}\g<0>{_JOINER}", prompt.data),
    )
    try:
        # In an empty folder, no project's instructions or settings apply.
        with TemporaryDirectory(prefix="memoryd-", ignore_cleanup_errors=True) as folder:
            async with asyncio.timeout(settings.timeout_seconds):
                client = _Client(program, Path(folder))
                reply = await ask(client, settings, inert)
                return replace(reply, text=clean(reply.text.replace(_JOINER, "")))
    except TimeoutError:
        message = f"no reply within llm.timeout_seconds ({settings.timeout_seconds:g} s)"
        raise ChatError(message, billed=True) from None
    except OSError as error:
        raise ChatError(f"cannot run {name} ({type(error).__name__})") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ChatError(f"{name} printed something other than a reply", billed=True) from None


def _find(name: str) -> Path:
    if found := shutil.which(os.path.expanduser(name)):  # noqa: PTH111 - Path's can raise.
        return Path(found).absolute()
    raise ChatError(f"cannot find {name}: set llm.agent_program to its path")


@dataclass(frozen=True)
class _Client:
    program: Path
    folder: Path

    async def run(
        self,
        *arguments: str,
        prompt: str = "",
        variables: Mapping[str, str] | None = None,
        most_bytes: int = _OUTPUT_BYTES,
    ) -> str:
        """What the client prints. When this ends, in any way, so has all that it started."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("MEMORYD_")}
        env.update(variables or {})
        # A service has a short PATH, and a client from npm finds `node` beside itself.
        env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(self.program.parent)])
        watched, held = os.pipe()
        try:
            with (self.folder / "prompt").open("w+b") as stdin:
                stdin.write(prompt.encode(errors="replace"))
                stdin.seek(0)
                process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-ISc", _GUARD, str(watched), str(self.program), *arguments),
                    stdin=stdin,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=asyncio.subprocess.DEVNULL,  # It might echo a prompt or a key.
                    cwd=self.folder,
                    env=env | {"MEMORYD_HOOKS": "off", "PWD": str(self.folder)},
                    pass_fds=[watched],
                    start_new_session=True,
                )
            return await self._finish(process, most_bytes)
        finally:
            os.close(watched)
            os.close(held)

    async def _finish(self, process: asyncio.subprocess.Process, most_bytes: int) -> str:
        output = bytearray()
        try:
            while process.stdout and (chunk := await process.stdout.read(MIB)):
                output += chunk
                if len(output) > most_bytes:
                    raise ChatError(f"the reply is over {most_bytes:,} bytes", billed=True)
            status = await process.wait()
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()
        if status:
            advice = "check that it is signed in and up to date"
            raise ChatError(f"{self.program.name} exited with status {status}: {advice}")
        return output.decode(errors="replace")

    def write(self, name: str, text: str) -> str:
        """Save a file, and return its path as a TOML string."""
        (self.folder / name).write_text(text, "utf-8")
        return json.dumps(str(self.folder / name), ensure_ascii=False)


def _output_tokens(prompt: Question) -> int:
    return max(prompt.reply_tokens, LEAST_OUTPUT_TOKENS)


async def _ask_claude_code(client: _Client, settings: LlmSettings, prompt: Question) -> Completion:
    variables = {
        "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
        "CLAUDE_CODE_EFFORT_LEVEL": settings.effort,  # The user's own would outrank the option.
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(_output_tokens(prompt)),
    }
    if settings.effort == "low":  # Some models think at length whatever the effort.
        variables["MAX_THINKING_TOKENS"] = "0"
    # `--bare` would do much the same, but ignores a subscription's sign-in.
    printed = await client.run(
        *("--print", "--output-format=json", "--no-session-persistence", "--safe-mode"),
        *("--tools=", "--strict-mcp-config", "--disable-slash-commands"),
        # As settings too, since the `env` in the user's own would outrank the variables.
        "--settings=" + json.dumps({"disableAllHooks": True, "fastMode": False, "env": variables}),
        f"--system-prompt={prompt.instructions}",
        f"--model={settings.model or CHEAP_CLAUDE}",
        prompt=prompt.data,
        variables=variables,
    )
    reply = json.loads(printed)
    if isinstance(reply, list):  # With the setting `verbose`, every message is printed.
        reply = reply[-1]
    if reply.get("is_error"):
        raise ChatError("claude reported an error", billed=True)
    names = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    usage = dict.fromkeys(names, 0) | reply.get("usage", {})
    tokens = count_usage({"usage": usage}, *names, "output_tokens")
    return Completion(reply["result"], reply.get("stop_reason") == "max_tokens", tokens)


async def _ask_codex(client: _Client, settings: LlmSettings, prompt: Question) -> Completion:
    """Codex has no limit on its output, so it is told one, and stopped when it is far past it."""
    models = json.loads(await client.run("debug", "models", "--bundled"))["models"]
    model, tokens = settings.model or _cheap_codex_model(models), _output_tokens(prompt)
    instructions = f"{prompt.instructions}\nNever write more than {tokens} tokens."
    options = [
        *await _codex_without_tools(client, models),
        f"model_instructions_file={client.write('instructions', instructions)}",
        f'model_reasoning_effort="{settings.effort}"',
    ]
    printed = await client.run(
        *("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox=read-only"),
        *(f"--config={option}" for option in options),
        *([f"--model={model}"] if model else []),
        "-",
        prompt=prompt.data,
        most_bytes=tokens * _BYTES_IN_A_TOKEN,
    )
    events: list[Any] = [json.loads(line) for line in printed.split("\n") if line.startswith("{")]
    items = [event["item"] for event in events if event["type"] == "item.completed"]
    if any(item["type"] not in ("agent_message", "reasoning", "error") for item in items):
        raise ChatError("codex used a tool, though all were turned off", billed=True)
    texts = [item["text"] for item in items if item["type"] == "agent_message"]
    used = count_usage(events[-1], "input_tokens", "output_tokens")
    return Completion("".join(texts[-1:]), False, used)


def _cheap_codex_model(models: list[Any]) -> str | None:
    """None for a provider of the user's own, which may have none of OpenAI's models."""
    file = CODEX.settings["main"].locate(os.environ, str(Path.home()))
    with suppress(OSError):
        own = tomllib.loads(Path(file or "").read_text("utf-8-sig"))
        profile = own.get("profiles", {}).get(own.get("profile"), {})
        if (own | profile).get("model_provider", "openai") != "openai":
            return None
    listed = sorted((m for m in models if m["visibility"] == "list"), key=lambda m: m["priority"])
    return next((m["slug"] for m in listed if m["slug"].endswith(CHEAP_CODEX_FAMILIES)), None)


async def _codex_without_tools(client: _Client, models: list[Any]) -> list[str]:
    """Codex has no one switch for it, and refuses the name of a feature that it lacks."""
    known = set((await client.run("features", "list")).split())
    settings = [f"features.{name}=false" for name in _CODEX_FEATURES if name in known]
    listed = await client.run(*(f"--config={s}" for s in settings), "mcp", "list", "--json")
    servers = (f"{json.dumps(server['name'])}={{enabled=false}}" for server in json.loads(listed))
    catalogue = json.dumps({"models": [model | _NO_TOOLS for model in models]})
    return [
        *settings,
        *_CODEX_SETTINGS,
        f"mcp_servers={{{','.join(servers)}}}",
        f"model_catalog_json={client.write('models.json', catalogue)}",
    ]
