"""Where agents keep their transcripts."""

from collections.abc import Mapping
from pathlib import Path


def usual_folders(env: Mapping[str, str]) -> dict[str, Path]:
    """Each agent's transcript folder, whether or not it exists, going by `env` alone."""
    home = env.get("HOME") or env.get("USERPROFILE")
    # The variable that moves an agent's folder, its default in the home, and the transcripts in it.
    places = {
        "claude-code": ("CLAUDE_CONFIG_DIR", ".claude", "projects"),
        "codex": ("CODEX_HOME", ".codex", "sessions"),
        "pi": ("PI_CODING_AGENT_DIR", ".pi/agent", "sessions"),
        "opencode": ("XDG_DATA_HOME", ".local/share", "opencode"),
        "gemini": ("GEMINI_CLI_HOME", "", ".gemini/tmp"),
    }
    folders = {}
    for agent, (variable, default, inside) in places.items():
        if moved := env.get(variable):
            folders[agent] = Path(moved, inside)
        elif home:
            folders[agent] = Path(home, default, inside)
    return folders
