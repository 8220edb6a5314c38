"""What `memoryd-hook` sends, and what it is told to print."""

from typing import Any, Literal

from pydantic import Field

from memoryd.schemas.replies import Reply
from memoryd.schemas.requests import Moment, Name, Request, Text


class HookEvent(Request):
    """An event as the agent wrote it. Other fields are ignored."""

    hook_event_name: Name
    session_id: Name
    cwd: Text | None = None
    transcript_path: Text | None = None
    agent_id: Text | None = None
    """Set inside a subagent."""
    source: Text | None = None
    prompt: Text | None = None
    last_assistant_message: Text | None = None
    tool_response: Any = None
    error: Text | None = None
    is_interrupt: bool | None = None


class Hook(Request):
    agent: Literal["claude-code", "codex"] = "claude-code"
    id: Name
    """The sender's id for the event. Sending it again stores nothing."""
    event: HookEvent
    root: Name | None = None
    """The project's folder on another machine. With it, no path is read on this one."""
    origin: Text | None = None
    """The URL of that folder's git remote."""
    spooled_at: Moment | None = None
    """Set if the event comes late. It is then captured, and not answered."""


class HookOutput(Reply):
    output: str = Field(default="", description="What the hook prints: JSON, or nothing.")
