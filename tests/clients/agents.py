"""The real clients, each set up to talk to one base URL and to nothing else."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Timer

KEY = "dummy-key"
TIMEOUT = 90


class Agent:
    """A client from the npm prefix `clients`, working in `project` as the user of `env`."""

    name: str
    package: str
    program: str
    has_hooks = False

    def __init__(self, clients, project, env):
        self.command = clients / "node_modules" / ".bin" / self.program
        self.project = project
        self.home = Path(env["HOME"])
        self.env = {name: env[name] for name in ("PATH", "HOME", "MEMORYD_HOME", "TZ")}
        self.env |= {"DO_NOT_TRACK": "1", "NO_COLOR": "1", "PWD": str(project)}

    def point_at(self, url):
        """Use the model server or gateway at `url`, which has no /v1. Call it before connecting."""
        raise NotImplementedError

    def say(self, prompt):
        """Run a new session of one prompt, and return what the client printed."""
        raise NotImplementedError

    def finish_connecting(self):
        """Do what `memoryd connect` leaves to the user."""

    def remove_hooks(self):
        """Undo that part of `memoryd connect`, until it is run again."""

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
    name, package, program = "claude-code", "@anthropic-ai/claude-code", "claude"
    has_hooks = True

    def point_at(self, url):
        self.env |= {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        }

    def remove_hooks(self):
        settings = json.loads((self.home / ".claude/settings.json").read_text())
        del settings["hooks"]
        self._write(".claude/settings.json", json.dumps(settings))

    def say(self, prompt):
        return self.run("--print", prompt)


class Codex(Agent):
    name, package, program = "codex", "@openai/codex", "codex"
    has_hooks = True
    CONFIG = ".codex/config.toml"

    def point_at(self, url):
        self.env["SCRIPTED_KEY"] = KEY
        lines = [
            'model_provider = "scripted"',
            "check_for_update_on_startup = false",
            "analytics.enabled = false",
            "feedback.enabled = false",
            "[features]",
            "plugins = false",
            "apps = false",
            "[model_providers.scripted]",
            'name = "scripted"',
            f'base_url = "{url}/v1"',
            'env_key = "SCRIPTED_KEY"',
        ]
        self._write(self.CONFIG, "\n".join(lines) + "\n")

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

    def remove_hooks(self):
        (self.home / ".codex/hooks.json").unlink()

    def say(self, prompt):
        return self.run("exec", prompt)


class OpenCode(Agent):
    name, package, program = "opencode", "opencode-ai", "opencode"
    provider = "openai"

    def point_at(self, url):
        traffic = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
        self.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in (*traffic, "FREE_MODELS")}
        self.env["npm_config_offline"] = "true"  # It would fetch its plugin library at each start.
        provider = {self.provider: {"options": {"baseURL": f"{url}/v1", "apiKey": KEY}}}
        config = {"provider": provider, "enabled_providers": [self.provider]}
        self._write(".config/opencode/opencode.json", json.dumps(config, indent=2))

    def say(self, prompt):
        return self.run("run", *prompt.split())  # It puts quotes around an argument with spaces.


class OpenCode2(OpenCode):
    package, program = "@opencode/cli", "opencode2"
    provider = "anthropic"

    def say(self, prompt):
        return self.run("run", "--standalone", *prompt.split())


class Pi(Agent):
    name, package, program = "pi", "@earendil-works/pi-coding-agent", "pi"

    def point_at(self, url):
        self.env |= {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}
        provider = {"baseUrl": f"{url}/v1", "apiKey": KEY, "api": "openai-completions"}
        self._write(".pi/agent/models.json", json.dumps({"providers": {"deepseek": provider}}))

    def say(self, prompt):
        return self.run("--print", prompt)


class Gemini(Agent):
    name, package, program = "gemini", "@google/gemini-cli", "gemini"

    def point_at(self, url):
        self.env |= {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY}
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        self._write(".gemini/settings.json", json.dumps(settings))
        self._write(".gemini/trustedFolders.json", json.dumps({str(self.project): "TRUST_FOLDER"}))

    def say(self, prompt):
        return self.run("--yolo", "--prompt", prompt)


AGENTS = {agent.program: agent for agent in (ClaudeCode, Codex, OpenCode, OpenCode2, Pi, Gemini)}
