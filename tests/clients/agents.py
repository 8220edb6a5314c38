"""The real clients, each set up to talk to one base URL and to nothing else."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Timer

from tests.clients.wire import Call

KEY = "dummy-key"
TIMEOUT = 180


class Agent:
    """A client from the npm prefix `clients`, working in `project` as the user of `env`."""

    name: str
    """What `memoryd connect` calls it."""
    program: str
    binary = None
    """For packages that compete for one name in .bin."""
    lacks = ()
    """Any of "fork", "subagent", "gateway" and "lasting copy of long output"."""

    def __init__(self, clients, project, env):
        self.command = clients / "node_modules" / (self.binary or f".bin/{self.program}")
        self.project = project
        self.home = Path(env["HOME"])
        self.env = {name: env[name] for name in ("PATH", "HOME", "MEMORYD_HOME", "TZ")}
        self.env |= {"DO_NOT_TRACK": "1", "NO_COLOR": "1", "PWD": str(project)}
        self.env["MEMORYD_HOOK_SECONDS"] = "9"  # A busy machine must not fail the trial.
        # Clients on Node.js would compile their scripts again at each start.
        self.env["NODE_COMPILE_CACHE"] = str(clients / "node_modules" / ".cache" / "compiled")

    def point_at(self, url):
        """Use the model server at `url`, which has no /v1. The client chooses the model."""
        raise NotImplementedError

    def say(self, prompt, how="new"):
        """Give one prompt to a "new" session, or "resume" or "fork" the last one."""
        raise NotImplementedError

    def shell(self, command):
        """The reply by which a model runs a command."""
        raise NotImplementedError

    def write(self, path, text):
        """The reply by which a model creates a file."""
        raise NotImplementedError

    def use(self, tool, **arguments):
        """The reply by which a model calls one of memoryd's MCP tools."""
        raise NotImplementedError

    def delegate(self, task):
        """The replies by which a model has a subagent do a task."""
        raise NotImplementedError

    def report(self, text):
        """The reply by which a subagent ends."""
        return text

    def is_subagent(self, request, prompt):
        """Whether a subagent made this request, in the session that began with `prompt`."""
        return not request.mentions(prompt)

    def finish_connecting(self):
        """Do what `memoryd connect` leaves to the user."""

    def choose_costly_settings(self, orders):
        """As a chat model's user may have: the best model, much thought, and standing orders."""
        raise NotImplementedError

    def is_cheap(self, body):
        """Whether a request is for the small model, with little thought."""
        raise NotImplementedError

    def version(self):
        return re.search(r"\d+\.\d+\.\d+", self.run("--version")).group()

    def run(self, *args):
        with self._start(*args, stderr=subprocess.PIPE) as process:
            output, errors = process.communicate("")
        assert process.returncode == 0, f"{self.program}: {process.returncode}\n{output}{errors}"
        return output

    @contextmanager
    def _start(self, *args, stderr):
        def end():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        with subprocess.Popen(
            [self.command, *args],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            start_new_session=True,
        ) as process:
            timer = Timer(TIMEOUT, end)
            timer.start()
            try:
                yield process
            finally:
                timer.cancel()
                end()

    def _write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


class ClaudeCode(Agent):
    name, program = "claude-code", "claude"

    def point_at(self, url):
        self.env |= {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "MCP_CONNECTION_NONBLOCKING": "0",
            "MCP_CONNECT_TIMEOUT_MS": "60000",
        }
        permissions = {"defaultMode": "default", "allow": ["Bash", "Write"]}
        self._write(".claude/settings.json", json.dumps({"permissions": permissions}))

    def choose_costly_settings(self, orders):
        file = self.home / ".claude/settings.json"
        settings = json.loads(file.read_text()) | {"model": "opus", "effortLevel": "high"}
        settings["env"] = settings.get("env", {}) | {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "64000"}
        file.write_text(json.dumps(settings))
        self._write(".claude/CLAUDE.md", orders)

    def is_cheap(self, body):
        effort = body.get("output_config", {}).get("effort", "low")
        thinks = body.get("thinking", {}).get("type") == "enabled"
        small = "haiku" in body["model"] and body["max_tokens"] <= 8192
        return small and effort == "low" and not thinks

    def say(self, prompt, how="new"):
        flags = {"new": [], "resume": ["--continue"], "fork": ["--continue", "--fork-session"]}
        return self.run(*flags[how], "--print", prompt)

    def shell(self, command):
        return Call("Bash", {"command": command})

    def write(self, path, text):
        return Call("Write", {"file_path": str(self.project / path), "content": text})

    def use(self, tool, **arguments):
        return Call(f"mcp__memoryd__{tool}", arguments)

    def delegate(self, task):
        return [Call("Agent", {"description": "Count", "prompt": task, "run_in_background": False})]


class Codex(Agent):
    """Its default model calls tools from JavaScript."""

    name = program = "codex"

    def point_at(self, url):
        lines = [
            f'openai_base_url = "{url}/v1"',
            'sandbox_mode = "danger-full-access"',  # Its sandbox does not start in a container.
            "mcp_optional_startup_grace_ms = 60000",
            "check_for_update_on_startup = false",
            "analytics.enabled = false",
            "feedback.enabled = false",
            "[features]",
            "plugins = false",
            "apps = false",
        ]
        self._write(".codex/config.toml", "\n".join(lines) + "\n")
        self._write(".codex/auth.json", json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": KEY}))

    def choose_costly_settings(self, orders):
        file = self.home / ".codex/config.toml"
        costly = 'model_reasoning_effort = "xhigh"\nservice_tier = "fast"\n'
        file.write_text(f'{costly}developer_instructions = "{orders}"\n{file.read_text()}')

    def is_cheap(self, body):
        small = body["model"].endswith("-luna") and body["reasoning"]["effort"] == "low"
        return small and body.get("service_tier") != "priority"

    def finish_connecting(self):
        """Trust the hooks, with the two calls that Codex's /hooks screen makes."""
        with self._start("app-server", stderr=subprocess.DEVNULL) as server:

            def ask(method, **params):
                request = {"id": method, "method": method, "params": params}
                print(json.dumps(request), file=server.stdin, flush=True)
                replies = (r for r in map(json.loads, server.stdout) if r.get("id") == method)
                reply = next(replies, {})
                assert "result" in reply, f"codex, {method}: {reply}"
                return reply["result"]

            ask("initialize", clientInfo={"name": "try-clients", "version": "1"})
            (found,) = ask("hooks/list", cwds=[str(self.project)])["data"]
            assert found["hooks"], f"Codex finds no hooks: {found}"
            assert not found["warnings"] + found["errors"], found
            trust = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in found["hooks"]}
            edit = {"keyPath": "hooks.state", "value": trust, "mergeStrategy": "upsert"}
            ask("config/batchWrite", edits=[edit])

    def say(self, prompt, how="new"):
        if how == "fork":
            rollouts = (self.home / ".codex/sessions").rglob("*.jsonl")
            threads = [json.loads(file.read_text().partition("\n")[0]) for file in rollouts]
            own = [line["payload"]["id"] for line in threads if line["payload"]["source"] == "exec"]
            return self.run("exec", "fork", max(own), prompt)  # Ids ascend with time.
        return self.run("exec", *(["resume", "--last"] if how == "resume" else []), prompt)

    def shell(self, command):
        return self._script("exec_command", {"cmd": command, "login": False})

    def write(self, path, text):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
        return self._script("apply_patch", patch)

    def use(self, tool, **arguments):
        return self._script(f"mcp__memoryd__{tool}", arguments)

    def delegate(self, task):
        return [
            Call("spawn_agent", {"task_name": "count", "message": task}, "collaboration"),
            Call("wait_agent", {"timeout_ms": 60000}, "collaboration"),
        ]

    def is_subagent(self, request, prompt):
        return "x-codex-parent-thread-id" in request.headers  # It inherits the prompt.

    def _script(self, tool, argument):
        return Call("exec", f"text(await tools.{tool}({json.dumps(argument)}))")


class OpenCode(Agent):
    name = program = "opencode"
    binary, flags = "opencode-ai/bin/opencode.exe", ()

    def point_at(self, url):
        traffic = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
        self.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in (*traffic, "FREE_MODELS")}
        self.env["npm_config_offline"] = "true"  # It would fetch its plugin library at each start.
        settings = self._settings({"baseURL": f"{url}/v1", "apiKey": KEY})
        self._write(".config/opencode/opencode.json", json.dumps(settings, indent=2))

    def _settings(self, options):
        return {"provider": {"openai": {"options": options}}, "enabled_providers": ["openai"]}

    def say(self, prompt, how="new"):
        flags = {"new": [], "resume": ["--continue"], "fork": ["--continue", "--fork"]}
        # It puts quotes around an argument with spaces.
        return self.run("run", *self.flags, *flags[how], *prompt.split())

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run"})

    def write(self, path, text):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
        return Call("apply_patch", {"patchText": patch})

    def use(self, tool, **arguments):
        return Call(f"memoryd_{tool}", arguments)

    def delegate(self, task):
        return [Call("task", {"description": "Count", "prompt": task, "subagent_type": "general"})]


class OpenCode2(OpenCode):
    program = "opencode2"
    binary = "@opencode/cli/bin/opencode.exe"
    flags = ("--standalone",)  # Or else it leaves a service running.

    def _settings(self, options):
        return {
            "providers": {"anthropic": {"settings": options}},
            "enabled_providers": ["anthropic"],
        }

    def shell(self, command):
        return Call("shell", {"command": command})

    def write(self, path, text):
        return Call("write", {"path": path, "content": text})

    def use(self, tool, **arguments):
        return Call("execute", {"code": f"return tools.memoryd.{tool}({json.dumps(arguments)})"})

    def delegate(self, task):
        return [Call("subagent", {"description": "Count", "prompt": task, "agent": "general"})]


class Pi(Agent):
    name = program = "pi"
    lacks = ("subagent",)

    def point_at(self, url):
        self.env |= {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}
        # A built-in provider that speaks Chat Completions, which no other trial covers.
        provider = {"baseUrl": f"{url}/v1", "apiKey": KEY, "api": "openai-completions"}
        self._write(".pi/agent/models.json", json.dumps({"providers": {"deepseek": provider}}))

    def say(self, prompt, how="new"):
        flags = ["--continue"] if how == "resume" else []
        if how == "fork":
            flags = ["--fork", max((self.home / ".pi/agent/sessions").rglob("*.jsonl"))]
        return self.run(*flags, "--print", prompt)

    def shell(self, command):
        return Call("bash", {"command": command})

    def write(self, path, text):
        return Call("write", {"path": path, "content": text})

    def use(self, tool, **arguments):
        return Call(f"mcp__memoryd__{tool}", arguments)


class Gemini(Agent):
    name = program = "gemini"
    lacks = ("fork", "gateway")

    def point_at(self, url):
        self.env |= {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY}
        self.env["GEMINI_CLI_NO_RELAUNCH"] = "1"  # It would start twice, to get a larger heap.
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        self._write(".gemini/settings.json", json.dumps(settings))
        self._write(".gemini/trustedFolders.json", json.dumps({str(self.project): "TRUST_FOLDER"}))

    def say(self, prompt, how="new"):
        flags = ["--resume", "latest"] if how == "resume" else []
        return self.run(*flags, "--yolo", "--prompt", prompt)

    def shell(self, command):
        return Call("run_shell_command", {"command": command})

    def write(self, path, text):
        return Call("write_file", {"file_path": path, "content": text})

    def use(self, tool, **arguments):
        return Call(f"mcp_memoryd_{tool}", arguments)

    def delegate(self, task):
        return [Call("invoke_agent", {"agent_name": "generalist", "prompt": task})]

    def report(self, text):
        return Call("complete_task", {"result": {"response": text}})


class Copilot(Agent):
    name = program = "copilot"
    lacks = ("fork", "gateway", "lasting copy of long output")

    def point_at(self, url):
        self.env |= {
            "COPILOT_OFFLINE": "true",  # No sign-in, telemetry or update check.
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
            "COPILOT_PROVIDER_API_KEY": KEY,
            "COPILOT_MODEL": "gpt-4.1",  # With a provider of the user's own it has no default.
        }

    def say(self, prompt, how="new"):
        flags = ["--continue"] if how == "resume" else []
        return self.run(*flags, "--allow-all-tools", "--silent", "--prompt", prompt)

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run"})

    def write(self, path, text):
        return Call("create", {"path": str(self.project / path), "file_text": text})

    def use(self, tool, **arguments):
        return Call(f"memoryd-{tool}", arguments)

    def delegate(self, task):
        named = {"name": "count", "description": "Count", "agent_type": "explore"}
        return [Call("task", named | {"prompt": task, "mode": "sync"})]


AGENTS = {
    agent.program: agent for agent in (ClaudeCode, Codex, Copilot, Gemini, OpenCode, OpenCode2, Pi)
}
