"""Which words of a turn a person typed."""

import re

from memoryd.schemas.records import Turn

# A paste whose end was clipped runs to the end of the turn.
_PASTE = re.compile(
    r"<pasted_content(\s[^<>]{0,100})?>.*?(?:</pasted_content(?(1)\1)>|\Z)", re.DOTALL
)
_AGENT_MESSAGE = re.compile(r"\s*<(?:teammate|agent|cross-session)-message[\s>]")
_SLASH_COMMAND = re.compile(r"\A/[\w:-]+(?:\s+|\Z)")


def typed_text(turn: Turn) -> str:
    """What a person typed in a turn and did not take back, without what they pasted."""
    if turn.role != "user" or turn.author != "person" or turn.withdrawn:
        return ""
    return without_pastes(turn.text)


def is_from_agent(prompt: str) -> bool:
    """Whether a prompt is a message that another agent or session sent to this one."""
    return bool(_AGENT_MESSAGE.match(prompt))


def without_command(prompt: str) -> str:
    """Cut a first word that may be a slash command, or just as well a path."""
    return _SLASH_COMMAND.sub("", prompt)


def without_pastes(text: str) -> str:
    """Cut the spans that the transcript marked as pasted."""
    return _PASTE.sub("\n", text).strip()
