"""One record for each agent: its files, its limits, and the names of its events and tools.

Adding an agent takes a record here, a reader in `capture/formats/`, and a connector in
`connect/agents/`. If its events differ from Claude Code's, it has a class in `dialects.py` too.
The hook imports this before every prompt, so the records are plain classes: `dataclasses`,
`pathlib` and `typing` are slow to import.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Literal

    ToolKind = Literal[
        "shell",  # Runs a command.
        "process",  # Reads, feeds or stops something that was started earlier.
        "script",  # Runs code that calls other tools.
        "edit",  # Changes part of a file.
        "write",  # Writes a whole file.
        "patch",  # Changes the files that a patch names.
        "delete",
        "read",
        "search",  # Looks for files, or through them.
        "web",  # Fetches a page, or searches the web.
        "plan",  # Sets all the steps of the plan.
        "step",  # Adds one step to the plan, or changes one.
        "proposal",  # Puts a plan in prose to the user.
        "ask",  # Asks the user.
        "subagent",
    ]
    Part = Literal[
        "command",  # A string, or a list of words.
        "folder",  # Where the command runs.
        "path",
        "old",
        "new",  # For a write, the whole file.
        "edits",  # A list, whose items have `old` and `new`, and may have `path`.
        "patch",
        "query",  # A pattern, or words to search for.
        "url",
        "steps",  # A list, whose items have `step` and `status`.
        "step",
        "status",
        "id",  # Of a step.
        "questions",  # A list, whose items have `question`.
        "question",
        "prompt",  # What a subagent is told.
        "text",  # Of a proposal, or what is fed to a process.
    ]

SHARED_INSTRUCTIONS = "AGENTS.md"
# Claude Code takes 10,000 UTF-16 units from a hook, and Codex about 2,500 tokens of four bytes.
USUAL_CONTEXT_SIZE = 9600


class Tool:
    """What a tool does, and under which arguments each part of a call stands.

    Where versions differ, a part has several names: `Tool("read", path="file_path path")`.
    """

    def __init__(self, kind: "ToolKind", **arguments: str) -> None:
        self.kind = kind
        self.arguments = {part: tuple(names.split()) for part, names in arguments.items()}

    def value(self, part: "Part", given: object) -> object:
        """That part of a call's arguments, or of an item in one of their lists. None if absent."""
        if not isinstance(given, dict):
            return None
        values = (given.get(name) for name in self.arguments.get(part, ()))
        return next((value for value in values if value is not None), None)


class Place:
    """`path` in the folder that `variable` names, or else in `default` in the user's home."""

    def __init__(self, variable: str, default: str, path: str) -> None:
        self.variable = variable
        self.default = default
        self.path = path

    def locate(self, env: "Mapping[str, str]", home: str | None) -> str | None:
        """None if it is in the user's home, and that is not known."""
        folder = env.get(self.variable) or (home and os.path.join(home, self.default))
        return os.path.join(folder, self.path) if folder else None


class Event:
    """An event that memoryd has a hook for, limited to the tools that `matcher` matches.

    `means` is Claude Code's name for it, which the daemon goes by. Of several, the first that
    suits the event's tool applies.
    """

    def __init__(self, name: str, *, means: tuple[str, ...] = (), matcher: str = "") -> None:
        self.name = name
        self.means = means or (name,)
        self.matcher = matcher


class Agent:
    """What memoryd knows of an agent."""

    def __init__(
        self,
        name: str,
        title: str,
        *,
        tools: dict[str, Tool],
        has_connector: bool = False,
        history: Place | None = None,
        settings: dict[str, Place] | None = None,
        instructions: tuple[str, ...] = (SHARED_INSTRUCTIONS,),
        more_instructions: tuple[str, ...] = (),
        user_instructions: Place | None = None,
        imports_files: bool = False,
        memory_file: str = "",
        worktrees: str = "",
        specstory_name: str = "",
        context_size: int = USUAL_CONTEXT_SIZE,
        context_unit: "Literal['utf-16', 'byte']" = "utf-16",
        timeout_units_per_second: int = 1,
        events: tuple[Event, ...] = (),
        harness_tags: tuple[str, ...] = (),
        harness_openings: tuple[str, ...] = (),
    ) -> None:
        self.name = name
        self.title = title
        self.tools = tools
        self.has_connector = has_connector
        """Without one, its sessions are only imported."""
        self.history = history
        """The folder of its transcripts."""
        self.settings = settings or {}
        """The files that its connector edits, by what they hold."""
        self.instructions = instructions
        """In each folder of a project, it loads the first of these files that is there."""
        self.more_instructions = more_instructions
        """It loads each of these too."""
        self.user_instructions = user_instructions
        """The file that it loads in every project."""
        self.imports_files = imports_files
        """Whether `@PATH` in such a file has it load that one."""
        self.memory_file = memory_file
        """The file of its own notes that it loads, from the folder of a session's transcript."""
        self.worktrees = worktrees
        """The folder of a repository in which it makes worktrees."""
        self.specstory_name = specstory_name
        """SpecStory's name for it. Such histories are filed with its own transcripts."""
        self.context_size = context_size
        """The most that a hook may add, counted in `context_unit`."""
        self.context_unit = context_unit
        self.timeout_units_per_second = timeout_units_per_second
        """The scale of a hook's timeout in its settings."""
        self.events = events
        """Empty where a plugin calls the hook, with Claude Code's events."""
        self.harness_tags = harness_tags
        """The tags of the blocks that it writes into the user's turns."""
        self.harness_openings = harness_openings
        """Patterns for the start of a user's turn that it wrote from end to end."""

    def kind_of(self, tool: object) -> "ToolKind | None":
        """What one of its own tools does."""
        return self.tools[tool].kind if isinstance(tool, str) and tool in self.tools else None

    def size_of(self, context: str) -> int:
        """The size of a text, as this agent counts it against `context_size`."""
        if self.context_unit == "byte":
            return len(context.encode())
        return len(context.encode("utf-16-le")) // 2


CLAUDE_CODE = Agent(
    "claude-code",
    "Claude Code",
    has_connector=True,
    history=Place("CLAUDE_CONFIG_DIR", ".claude", "projects"),
    settings={
        "main": Place("CLAUDE_CONFIG_DIR", ".claude", "settings.json"),
        "servers": Place("CLAUDE_CONFIG_DIR", "", ".claude.json"),
    },
    instructions=("CLAUDE.md", SHARED_INSTRUCTIONS),
    more_instructions=("CLAUDE.local.md", ".claude/CLAUDE.md"),
    user_instructions=Place("CLAUDE_CONFIG_DIR", ".claude", "CLAUDE.md"),
    imports_files=True,
    memory_file="memory/MEMORY.md",
    worktrees=".claude/worktrees",
    specstory_name="Claude Code",
    events=(
        Event("SessionStart"),
        Event("SubagentStart"),
        Event("UserPromptSubmit"),
        Event("PreToolUse", matcher="Edit|MultiEdit|NotebookEdit|Write"),
        Event("PostToolUseFailure"),
        Event("Stop"),
        Event("SubagentStop"),
        Event("PreCompact"),
        Event("PostCompact"),
        Event("SessionEnd"),
    ),
    harness_tags=(
        *("system-reminder", "command-name", "command-message", "command-args"),
        *("command-contents", "local-command-stdout", "local-command-stderr"),
        *("local-command-caveat", "bash-input", "bash-stdout", "bash-stderr"),
        *("task-notification", "bash-notification", "ide_opened_file", "ide_selection"),
        *("ide_diagnostics", "user-prompt-submit-hook", "session-start-hook"),
        "post-tool-use-hook",
    ),
    harness_openings=(
        r"Warmup$",
        r"This session is being continued from a previous conversation",
        r"Your task is to create a detailed summary of the conversation",
        r"Please analyze this codebase and create a CLAUDE\.md file, which will be given",
        r"Base directory for this skill:",
        r"(?:Stop|SubagentStop) hook feedback:",
        r"Continue from where you left off\.$",
        r"Tool loaded\.$",
    ),
    tools={
        "Bash": Tool("shell", command="command"),
        "PowerShell": Tool("shell", command="command"),
        "BashOutput": Tool("process"),
        "KillBash": Tool("process"),
        "KillShell": Tool("process"),
        "TaskOutput": Tool("process"),
        "Edit": Tool("edit", path="file_path", old="old_string", new="new_string"),
        "MultiEdit": Tool(
            "edit", path="file_path", edits="edits", old="old_string", new="new_string"
        ),
        "NotebookEdit": Tool("edit", path="notebook_path", new="new_source"),
        "Write": Tool("write", path="file_path", new="content"),
        "Read": Tool("read", path="file_path"),
        "Glob": Tool("search", query="pattern", path="path"),
        "Grep": Tool("search", query="pattern", path="path"),
        "LS": Tool("search", path="path"),
        "WebFetch": Tool("web", url="url"),
        "WebSearch": Tool("web", query="query"),
        "TodoWrite": Tool("plan", steps="todos", step="content", status="status", id="id"),
        "TaskCreate": Tool("step", step="subject"),
        "TaskUpdate": Tool("step", step="subject", status="status", id="taskId"),
        "ExitPlanMode": Tool("proposal", text="plan"),
        "AskUserQuestion": Tool("ask", questions="questions", question="question"),
        "Agent": Tool("subagent", prompt="prompt"),
        "Task": Tool("subagent", prompt="prompt"),
    },
)

CODEX = Agent(
    "codex",
    "Codex",
    has_connector=True,
    history=Place("CODEX_HOME", ".codex", "sessions"),
    settings={
        "main": Place("CODEX_HOME", ".codex", "config.toml"),
        "hooks": Place("CODEX_HOME", ".codex", "hooks.json"),
    },
    user_instructions=Place("CODEX_HOME", ".codex", SHARED_INSTRUCTIONS),
    specstory_name="Codex CLI",
    context_unit="byte",
    events=(
        Event("SessionStart"),
        Event("SubagentStart"),
        Event("UserPromptSubmit"),
        Event("PreToolUse", matcher="apply_patch"),
        Event("PostToolUse"),  # It has no event for failures alone.
        Event("Stop"),
        Event("SubagentStop"),
        Event("PreCompact"),
        Event("PostCompact"),
        Event("SessionEnd"),
    ),
    harness_tags=(
        *("environment_context", "user_instructions", "INSTRUCTIONS", "permissions instructions"),
        *("turn_aborted", "user_shell_command", "user_action", "collaboration_mode"),
        *("subagent_notification", "skills_instructions", "hook_prompt"),
    ),
    harness_openings=(r"Another language model started to solve this problem",),
    tools={
        "exec_command": Tool("shell", command="cmd command", folder="workdir"),
        "shell": Tool("shell", command="command", folder="workdir"),
        "shell_command": Tool("shell", command="command", folder="workdir"),
        "write_stdin": Tool("process", text="chars"),
        "wait": Tool("process"),
        # The calls of these two are usually bare text, with no named arguments.
        "exec": Tool("script"),
        "apply_patch": Tool("patch", patch="input command"),
        "view_image": Tool("read", path="path"),
        "web_search": Tool("web", query="query"),
        "update_plan": Tool("plan", steps="plan", step="step", status="status"),
        "request_user_input": Tool("ask", questions="questions", question="question"),
        "spawn_agent": Tool("subagent", prompt="message"),
    },
)

GEMINI = Agent(
    "gemini",
    "Gemini CLI",
    has_connector=True,
    history=Place("GEMINI_CLI_HOME", "", ".gemini/tmp"),
    settings={"main": Place("GEMINI_CLI_HOME", "", ".gemini/settings.json")},
    instructions=("GEMINI.md",),
    user_instructions=Place("GEMINI_CLI_HOME", "", ".gemini/GEMINI.md"),
    imports_files=True,
    worktrees=".gemini/worktrees",
    specstory_name="Gemini CLI",
    timeout_units_per_second=1000,
    # PreCompress is left out: it fires before every request to the model, whether or not anything
    # is then compressed.
    events=(
        Event("SessionStart"),
        Event("BeforeAgent", means=("UserPromptSubmit",)),
        Event("BeforeTool", means=("SubagentStart",), matcher="^invoke_agent$"),
        # BeforeTool cannot add context, so a file's past comes with the result of the edit.
        Event(
            "AfterTool",
            means=("PreToolUse", "PostToolUseFailure"),
            matcher="^(replace|write_file|run_shell_command)$",
        ),
        Event("AfterAgent", means=("Stop",)),
        Event("SessionEnd"),
    ),
    harness_tags=("session_context", "state_snapshot", "hook_context", "loaded_context"),
    harness_openings=(
        r"This is the (?:Gemini CLI|Qwen Code)\. We are setting up the context",
        r"System: Please continue\.$",
    ),
    tools={
        "run_shell_command": Tool("shell", command="command", folder="dir_path directory"),
        "replace": Tool("edit", path="file_path", old="old_string", new="new_string"),
        "write_file": Tool("write", path="file_path path", new="content"),
        "read_file": Tool("read", path="file_path absolute_path"),
        "read_many_files": Tool("read"),
        "glob": Tool("search", query="pattern", path="dir_path path"),
        "grep_search": Tool("search", query="pattern", path="dir_path"),
        "search_file_content": Tool("search", query="pattern", path="dir_path path"),
        "list_directory": Tool("search", path="dir_path path"),
        "web_fetch": Tool("web", query="prompt"),
        "google_web_search": Tool("web", query="query"),
        "write_todos": Tool("plan", steps="todos", step="description", status="status"),
        "ask_user": Tool("ask", questions="questions", question="question"),
        "invoke_agent": Tool("subagent", prompt="prompt"),
    },
)

OPENCODE = Agent(
    "opencode",
    "OpenCode",
    has_connector=True,
    history=Place("XDG_DATA_HOME", ".local/share", "opencode"),
    settings={"folder": Place("XDG_CONFIG_HOME", ".config", "opencode")},
    harness_openings=(
        r"Called the \w+ tool with the following input:",
        r"The following tool was executed by the user",
        r"Continue if you have next steps(?:, or stop and ask for clarification|$)",
    ),
    tools={
        "bash": Tool("shell", command="command", folder="workdir"),
        "shell": Tool("shell", command="command", folder="workdir"),
        "execute": Tool("script"),
        "edit": Tool("edit", path="filePath path", old="oldString", new="newString"),
        "multiedit": Tool("edit", path="filePath", edits="edits", old="oldString", new="newString"),
        "write": Tool("write", path="filePath path", new="content"),
        "apply_patch": Tool("patch", patch="patchText"),
        "patch": Tool("patch", patch="patchText"),
        "read": Tool("read", path="filePath path"),
        "glob": Tool("search", query="pattern", path="path"),
        "grep": Tool("search", query="pattern", path="path"),
        "list": Tool("search", path="path"),
        "webfetch": Tool("web", url="url"),
        "websearch": Tool("web", query="query"),
        "todowrite": Tool("plan", steps="todos", step="content", status="status", id="id"),
        "question": Tool("ask", questions="questions", question="question"),
        "task": Tool("subagent", prompt="prompt"),
    },
)

PI = Agent(
    "pi",
    "Pi",
    has_connector=True,
    history=Place("PI_CODING_AGENT_DIR", ".pi/agent", "sessions"),
    settings={
        "servers": Place("PI_CODING_AGENT_DIR", ".pi/agent", "mcp.json"),
        "plugin": Place("PI_CODING_AGENT_DIR", ".pi/agent", "extensions/memoryd.js"),
        "models": Place("PI_CODING_AGENT_DIR", ".pi/agent", "models.json"),
    },
    harness_tags=("skill",),
    harness_openings=(
        r"The conversation history before this point was compacted",
        r"The following is a summary of a branch that this conversation",
    ),
    tools={
        "bash": Tool("shell", command="command"),
        "edit": Tool("edit", path="path", edits="edits", old="oldText", new="newText"),
        "write": Tool("write", path="path", new="content"),
        "read": Tool("read", path="path"),
        "find": Tool("search", query="pattern", path="path"),
        "grep": Tool("search", query="pattern", path="path"),
        "ls": Tool("search", path="path"),
    },
)

CURSOR = Agent(
    "cursor",
    "Cursor",
    has_connector=True,
    history=Place("", ".cursor", "projects"),
    settings={
        "hooks": Place("", ".cursor", "hooks.json"),
        "servers": Place("", ".cursor", "mcp.json"),
        "editor's permissions": Place("", ".cursor", "permissions.json"),
        "command line": Place("", ".cursor", "cli-config.json"),
    },
    # What answers preToolUse or subagentStart decides a permission, so neither is used.
    events=(
        Event("sessionStart", means=("SessionStart",)),
        Event("beforeSubmitPrompt", means=("UserPromptSubmit",)),
        Event("postToolUse", means=("PreToolUse", "PostToolUseFailure")),
        Event("postToolUseFailure", means=("PostToolUseFailure",)),
        Event("afterAgentResponse", means=("Stop",)),
        Event("stop", means=("Stop",)),
        Event("sessionEnd", means=("SessionEnd",)),
    ),
    tools={
        # In its transcripts and hook events.
        "Shell": Tool("shell", command="command", folder="working_directory cwd"),
        "StrReplace": Tool("edit", path="path", old="old_string", new="new_string"),
        "Write": Tool("write", path="path file_path", new="contents content"),
        "ApplyPatch": Tool("patch", patch="patch input"),
        "Delete": Tool("delete", path="path file_path"),
        "Read": Tool("read", path="path file_path"),
        "ReadFile": Tool("read", path="path"),
        "Glob": Tool("search", query="glob_pattern", path="target_directory"),
        "Grep": Tool("search", query="pattern", path="path"),
        "SemanticSearch": Tool("search", query="query"),
        "WebFetch": Tool("web", url="url"),
        "WebSearch": Tool("web", query="search_term"),
        "TodoWrite": Tool("plan", steps="todos", step="content", status="status", id="id"),
        "CreatePlan": Tool("proposal", text="plan"),
        "AskQuestion": Tool("ask", questions="questions", question="prompt"),
        "Task": Tool("subagent", prompt="prompt"),
        # In the editor's database, and so in SpecStory's histories.
        "run_terminal_cmd": Tool("shell", command="command"),
        "run_terminal_command_v2": Tool("shell", command="command", folder="cwd"),
        "edit_file": Tool("edit", path="target_file relativeWorkspacePath", new="code_edit"),
        "edit_file_v2": Tool("edit", path="relativeWorkspacePath"),
        "search_replace": Tool(
            "edit", path="file_path relativeWorkspacePath", old="old_string", new="new_string"
        ),
        "write": Tool("write", path="file_path relativeWorkspacePath", new="contents"),
        "apply_patch": Tool("patch", patch="patch", path="file_path"),
        "delete_file": Tool("delete", path="target_file relativeWorkspacePath"),
        "read_file": Tool("read", path="target_file"),
        "read_file_v2": Tool("read", path="targetFile path"),
        "codebase_search": Tool("search", query="query"),
        "glob_file_search": Tool("search", query="glob_pattern globPattern"),
        "grep": Tool("search", query="pattern", path="path"),
        "grep_search": Tool("search", query="query"),
        "ripgrep_raw_search": Tool("search", query="pattern", path="path"),
        "list_dir": Tool("search", path="relative_workspace_path target_directory"),
        "web_fetch": Tool("web", url="url"),
        "web_search": Tool("web", query="search_term searchTerm"),
        "todo_write": Tool("plan", steps="todos", step="content", status="status", id="id"),
        "create_plan": Tool("proposal", text="plan"),
        "ask_question": Tool("ask", questions="questions", question="prompt"),
        "task_v2": Tool("subagent", prompt="prompt"),
    },
)

COPILOT = Agent(
    "copilot",
    "GitHub Copilot",
    has_connector=True,
    history=Place("COPILOT_HOME", ".copilot", "session-state"),
    settings={
        "hooks": Place("COPILOT_HOME", ".copilot", "hooks/memoryd.json"),
        "servers": Place("COPILOT_HOME", ".copilot", "mcp-config.json"),
    },
    context_unit="byte",
    # A preToolUse command that fails denies the tool, as ours would once memoryd was removed.
    events=(
        Event("sessionStart", means=("SessionStart",)),
        Event("subagentStart", means=("SubagentStart",)),
        Event("userPromptSubmitted", means=("UserPromptSubmit",)),
        Event("postToolUse", means=("PreToolUse", "PostToolUseFailure")),
        Event("agentStop", means=("Stop",)),
        Event("sessionEnd", means=("SessionEnd",)),
    ),
    tools={
        # On the command line.
        "bash": Tool("shell", command="command"),
        "powershell": Tool("shell", command="command"),
        "read_bash": Tool("process"),
        "stop_bash": Tool("process"),
        "edit": Tool("edit", path="path", old="old_str", new="new_str"),
        "create": Tool("write", path="path", new="file_text"),
        "apply_patch": Tool("patch", patch="input"),  # Bare text, except in VS Code.
        "view": Tool("read", path="path"),
        "glob": Tool("search", query="pattern", path="paths path"),
        "grep": Tool("search", query="pattern", path="paths path"),
        "rg": Tool("search", query="pattern", path="paths path"),
        "web_fetch": Tool("web", url="url"),
        "ask_user": Tool("ask", question="question"),
        "task": Tool("subagent", prompt="prompt"),
        # In VS Code, as the model calls them.
        "run_in_terminal": Tool("shell", command="command"),
        "get_terminal_output": Tool("process"),
        "replace_string_in_file": Tool("edit", path="filePath", old="oldString", new="newString"),
        "multi_replace_string_in_file": Tool(
            "edit", edits="replacements", path="filePath", old="oldString", new="newString"
        ),
        "insert_edit_into_file": Tool("edit", path="filePath", new="code"),
        "create_file": Tool("write", path="filePath", new="content"),
        "read_file": Tool("read", path="filePath"),
        "file_search": Tool("search", query="query"),
        "grep_search": Tool("search", query="query"),
        "semantic_search": Tool("search", query="query"),
        "list_dir": Tool("search", path="path"),
        "fetch_webpage": Tool("web", query="query"),
        "manage_todo_list": Tool("plan", steps="todoList", step="title", status="status", id="id"),
        "runSubagent": Tool("subagent", prompt="prompt"),
        # The same, as the chat panel and SpecStory name them.
        "copilot_replaceString": Tool("edit", path="filePath", old="oldString", new="newString"),
        "copilot_multiReplaceString": Tool(
            "edit", edits="replacements", path="filePath", old="oldString", new="newString"
        ),
        "copilot_createFile": Tool("write", path="filePath", new="content"),
        "copilot_applyPatch": Tool("patch", patch="input"),
        "copilot_readFile": Tool("read", path="filePath"),
        "copilot_findFiles": Tool("search", query="query"),
        "copilot_findTextInFiles": Tool("search", query="query"),
        "copilot_searchCodebase": Tool("search", query="query"),
        "copilot_listDirectory": Tool("search", path="path"),
    },
)

AGENTS = {
    agent.name: agent for agent in (CLAUDE_CODE, CODEX, GEMINI, OPENCODE, PI, CURSOR, COPILOT)
}
CONNECTABLE = tuple(name for name, agent in AGENTS.items() if agent.has_connector)

_tools_of_all: dict[str, Tool] = {}  # Filled at first use, which the hook never makes.


def tool_named(name: str | None, agent: str | None = None) -> Tool | None:
    """The agent's tool of that name, or None if no agent is known to have one.

    If the agent is unknown or has no such tool, case is ignored, and the answer has the arguments
    of every agent's tool of that name.
    """
    if name and agent in AGENTS and name in AGENTS[agent].tools:
        return AGENTS[agent].tools[name]
    if not _tools_of_all:
        _tools_of_all.update(_merge_tools())
    return _tools_of_all.get(name.lower()) if name else None


def _merge_tools() -> dict[str, Tool]:
    merged: dict[str, Tool] = {}
    for agent in AGENTS.values():
        for name, tool in agent.tools.items():
            arguments = merged.setdefault(name.lower(), Tool(tool.kind)).arguments
            for part, names in tool.arguments.items():
                arguments[part] = tuple(dict.fromkeys(arguments.get(part, ()) + names))
    return merged
