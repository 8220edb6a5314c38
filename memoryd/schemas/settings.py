"""Every setting, with its default. The docstrings here are the settings reference."""

import json
from ipaddress import ip_address
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    model_validator,
)

KIB = 1024
MIB = 1024 * KIB


def _split(value: object) -> object:
    """A variable gives a list as JSON, or as items between commas."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        return json.loads(value)
    return [item.strip() for item in value.split(",")]


Names = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_split)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _origin(url: str) -> str:
    """As a browser would write it."""
    parts = urlsplit(url.lower())
    usual = {"http": 80, "https": 443}.get(parts.scheme)
    rest = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
    if not (usual and parts.hostname) or parts.port == 0 or rest:
        raise ValueError("it must be https://HOST[:PORT] or http://, with no path")
    return f"{parts.scheme}://{parts.netloc.removesuffix(f':{usual}')}"


def _address(host: str) -> str:
    return host if host == "localhost" else str(ip_address(host))


class ServerSettings(Section):
    port: int = Field(default=6367, ge=0, le=65535)
    """The port on 127.0.0.1. 0 picks a free one."""
    only: Literal["api", "workers"] | None = None
    """The one role of this node, on PostgreSQL. By default it has both."""
    host: Annotated[str, AfterValidator(_address)] = "127.0.0.1"
    """Another IP address to listen on as well, such as `0.0.0.0`. It needs TLS or `public_url`."""
    public_port: int = Field(default=6368, ge=0, le=65535)
    """The port on that address."""
    tls_certificate: str | None = None
    """A PEM file with its certificate chain. A relative path starts at the home."""
    tls_key: str | None = None
    """A PEM file with the certificate's unencrypted key."""
    public_url: Annotated[str, AfterValidator(_origin)] | None = None
    """The URL of a proxy in front of the daemon. Its `Host` and `Origin` are then accepted."""


class StoreSettings(Section):
    url: str | None = None
    """`sqlite:///ABSOLUTE/PATH` or `postgresql://…`. By default, `memory.db` in the home."""


class BackupSettings(Section):
    every_hours: float = Field(default=24, ge=0)
    """How often the daemon backs up the store. 0 turns that off."""
    keep: int = Field(default=3, ge=1)
    """How many backups to keep of each sort: scheduled, manual, and made before an upgrade."""
    folder: str = Field(default="backups", min_length=1)
    """Where they go: a folder for this store alone. A relative path starts at the home."""


class CaptureSettings(Section):
    folders: Names = ()
    """Transcript folders to follow. `memoryd connect` adds an agent's."""
    exclude: Names = ()
    """Projects of which no turn is stored, by name or by a folder above. `*` is a wildcard."""


class SyncSettings(Section):
    folder: str = ""
    """A folder that your machines share. If it is set, the daemon syncs through it."""
    every_seconds: float = Field(default=30, gt=0)
    """How often the daemon does that."""
    name: str = Field(default="", max_length=200)
    """What your other machines call this one. By default, its host name."""
    keep_local: Names = ()
    """Projects of which nothing is sent, by name or by a folder above. `*` is a wildcard."""
    tool_output: bool = True
    """Whether the results of tool calls are sent."""


class BusSettings(Section):
    enabled: bool = True
    """Whether events wake the workers. Without them, polling does."""
    capacity: int = Field(default=256, ge=1)
    """Events held for each subscriber before its oldest is dropped."""


class WorkerSettings(Section):
    poll_seconds: float = Field(default=5, gt=0)
    """How often each worker looks at its backlog without being woken. While nothing is written,
    that slows to once in two minutes."""
    max_attempts: int = Field(default=3, ge=1)
    """Failures after which an item is set aside."""
    backoff_seconds: float = Field(default=0.5, gt=0)
    """The first pause after a failure. It doubles each time, up to a minute."""


class EmbeddingSettings(Section):
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A Hugging Face model's name, or a folder. With `url`, the model's name on that server."""
    url: str | None = Field(
        default=None, pattern=r"^https?://([^\s/\[\]]+|\[[0-9a-f:]+\](:\d+)?)(/\S*)?$"
    )
    """An OpenAI-compatible server that embeds, such as `http://localhost:11434/v1`."""
    api_key: SecretStr | None = None
    """Its key, if it needs one."""
    retry_seconds: float = Field(default=60, gt=0)
    """How long to wait before trying again to load a model that failed to."""


class DedupSettings(Section):
    threshold: float = Field(default=0.95, ge=0, le=1)
    """The least cosine similarity at which two memories may merge."""
    explicit_threshold: float = Field(default=0.98, ge=0, le=1)
    """The same for the sources `cli` and `mcp`, where someone chose the words."""
    verdict_seconds: float = Field(default=10, ge=0)
    """How long `remember` waits for the verdict before it answers `queued`."""


class DistillationSettings(Section):
    segment_tokens: int = Field(default=16_384, ge=64)
    """Waiting tokens at which a session's next segment is distilled."""
    idle_seconds: float = Field(default=600, gt=0)
    """Quiet time after which a session is idle, and its last turns are distilled."""


class ConsolidationSettings(Section):
    threshold: int = Field(default=15, ge=1)
    """Foldable segments at which they are folded into a meta."""
    pressure_threshold: int = Field(default=5, ge=1)
    """The same for a session under pressure."""
    keep: int = Field(default=5, ge=1)
    """The newest segments, which are never folded."""


class LlmSettings(Section):
    url: str | None = Field(
        default=None, pattern=r"^https?://([^\s/\[\]]+|\[[0-9a-f:]+\](:\d+)?)(/\S*)?$"
    )
    """A chat model's server, such as `http://localhost:11434/v1`. With neither this nor `agent`,
    no call is made."""
    agent: Literal["claude-code", "codex"] | None = None
    """In place of a server, your own agent, run headless. It spends that agent's quota."""
    agent_program: str | None = None
    """The path of its program, if that is not on the daemon's PATH."""
    model: str | None = None
    """The model's name on that server, or for that agent. An agent's default is its small model."""
    effort: Literal["low", "medium", "high"] = "low"
    """How hard that agent's model thinks."""
    api_key: SecretStr | None = None
    """Its key, if it needs one. No provider's own variable is read."""
    api: Literal["auto", "openai", "anthropic"] = "auto"
    """`auto` means `anthropic` for Anthropic's host or a URL that ends in `/messages`."""
    daily_tokens: int = Field(default=500_000, ge=0, le=10**15)
    """The most tokens, in and out, to spend in a UTC day."""
    prompt_tokens: int | None = Field(default=None, ge=512)
    """The largest prompt. A longer session is sent in parts. By default 24,000, or 1,800 for a
    server on this machine or on Ollama's port, so that the reply too fits in a 4k context."""
    work_logs: bool = False
    """Whether it rewrites every work log, and not only those of sessions that the gateway manages.
    This costs several times as much as notes do."""
    retries: int = Field(default=2, ge=0, le=10)
    """Further tries after a rate limit, a server error or a lost connection."""
    timeout_seconds: float = Field(default=120, gt=0)
    """Seconds to wait for a whole reply."""

    @model_validator(mode="after")
    def _one_model(self) -> "LlmSettings":
        if self.url and self.agent:
            raise ValueError("set url or agent, not both")
        return self


class NotesSettings(Section):
    ask_agent: bool = True
    """Whether hooks ask the working agent to write notes."""


class ReflectionSettings(Section):
    repeat_sessions: int = Field(default=3, ge=2)
    """The sessions in which a directive must be given for it to become a rule."""
    midpoint_days: float = Field(default=3, ge=0)
    """The age at which a derive reflection has half its weight."""
    steepness: float = Field(default=1.2, gt=0)
    """How fast that weight falls, for each day."""
    fallback_weight: float = Field(default=0.35, ge=0, le=1)
    """The weight of one that was stored with `fallback` set."""
    least_weight: float = Field(default=0.02, ge=0)
    """The weight under which a line is left out of context."""


class DecaySettings(Section):
    fading_days: float = Field(default=90, gt=0)
    """Days without use after which a memory is fading. Importance and past use lengthen it."""
    archived_days: float = Field(default=180, gt=0)
    """The same for being archived."""
    interval_seconds: float = Field(default=3600, gt=0)
    """How often decay runs while nothing else is stored."""


class RetentionSettings(Section):
    tool_output_days: float = Field(default=0, ge=0)
    """Days after which tool output that has been distilled is dropped. 0 keeps it for ever."""
    interval_seconds: float = Field(default=3600, gt=0)
    """How often the daemon looks for such output."""


class RecallSettings(Section):
    preset: Literal["tuned", "similarity"] = "tuned"
    """`similarity` is plain vector search, whatever the weights."""
    similarity: float = Field(default=4.8, ge=0)
    """The weight of closeness in meaning."""
    bm25: float = Field(default=2.7, ge=0)
    """The weight of shared words."""
    recency: float = Field(default=0.5, ge=0)
    """The weight of being recent."""
    cognitive: float = Field(default=1.0, ge=0)
    """The weight of having been used."""
    tier: float = Field(default=1.0, ge=0)
    """The weight of being a memory or a consolidated entry."""
    neighbours: float = Field(default=5.5, ge=0)
    """The weight of closeness in meaning of the passages before and after."""
    window: float = Field(default=3.0, ge=0)
    """The weight of the query's other words being in the two passages on each side."""
    episode: float = Field(default=2.2, ge=0)
    """The weight of being near the best matches in a session."""
    opening: float = Field(default=1.0, ge=0)
    """The weight of opening a session."""
    speaker: float = Field(default=3.0, ge=0)
    """The weight of being said by someone whom the query names."""
    role: float = Field(default=3.8, ge=0)
    """The weight of being prose rather than tool traffic, or the user's if the query asks."""
    length: float = Field(default=1.7, ge=0)
    """The weight of not being a very short turn."""
    date: float = Field(default=4.7, ge=0)
    """The weight of being from the time that the query names."""
    identifier: float = Field(default=4.0, ge=0)
    """The weight of holding the query's paths, flags and symbols letter for letter."""
    answer: float = Field(default=2.3, ge=0)
    """The weight of holding a time for "when", or a name for "where", "which" or "who"."""
    coverage: float = Field(default=2.2, ge=0)
    """The weight of holding all of the query's words, whatever the passage's length."""
    half_life_days: float = Field(default=30, gt=0)
    """The age at which recency halves."""
    floor: float = Field(default=0.28, ge=0, le=1)
    """A query returns nothing unless some passage is this relevant. 0 turns it off."""
    strict_floor: float = Field(default=0.45, ge=0, le=1)
    """How relevant each hit of a strict recall must be, and each memory added to a prompt."""

    @property
    def plain(self) -> bool:
        """Whether recall is plain vector search."""
        others = self.bm25 or self.recency or self.cognitive or self.tier
        return self.preset == "similarity" or not others

    def in_effect(self) -> "RecallSettings":
        """These settings, with all that plain vector search ignores set to 0."""
        if not self.plain:
            return self
        zeros = {name: 0.0 for name, value in self if isinstance(value, float)}
        return self.model_copy(
            update=zeros | {"similarity": 1.0, "strict_floor": self.strict_floor}
        )


class RerankerSettings(Section):
    model: str | None = None
    """A cross-encoder's name or folder. Hooks and strict recalls do without it."""
    candidates: int = Field(default=25, ge=2, le=1000)
    """How many of the best passages it reads."""


class GatewaySettings(Section):
    mode: Literal["observe", "manage"] = "observe"
    """`observe` only captures. `manage` also injects memory, and keeps sessions in the window."""
    anthropic_url: str = "https://api.anthropic.com"
    """Where `/v1/messages` goes, without `/v1`."""
    openai_url: str = "https://api.openai.com"
    """Where `/v1/chat/completions` and `/v1/responses` go, without `/v1`."""
    window_tokens: int = Field(default=200_000, ge=4000)
    """The model's context window, which `manage` keeps each request within."""


def _broker_url(url: SecretStr) -> SecretStr:
    try:
        parts = urlsplit(url.get_secret_value())
        rest = parts.path.strip("/") or parts.query or parts.fragment
        if parts.scheme in ("mqtt", "mqtts") and parts.hostname and parts.port != 0 and not rest:
            return url
    except ValueError:  # Its message may quote a part of the password.
        pass
    raise ValueError("it must be mqtt://HOST[:PORT] or mqtts://, with any password percent-encoded")


class MqttSettings(Section):
    url: Annotated[SecretStr, AfterValidator(_broker_url)] | None = None
    """`mqtt://[USER:PASSWORD@]HOST[:PORT]`, or `mqtts://` for TLS. With none, the bridge is off."""
    username: str | None = None
    """In place of the URL's."""
    password: SecretStr | None = None
    """In place of the URL's. It needs no percent-encoding."""
    ca_file: str | None = None
    """A PEM file of the authorities to trust for `mqtts://`, in place of the system's."""
    prefix: str = Field(default="memoryd", max_length=256, pattern=r"^[^$/+#\s]+(/[^/+#\s]+)*$")
    """What every topic begins with."""
    inbound: bool = False
    """Whether to store what is published to `in/remember` and `in/turns`."""
    client_id: str | None = None
    """By default, one made from the machine's name, the home and the prefix."""


class Limits(Section):
    memory_bytes: int = Field(default=64 * KIB, ge=1)
    """The longest memory."""
    query_bytes: int = Field(default=16 * KIB, ge=1)
    """The longest query."""
    request_bytes: int = Field(default=64 * MIB, ge=1)
    """The largest HTTP request."""
    line_bytes: int = Field(default=64 * MIB, ge=1)
    """The longest line of a transcript."""
    json_depth: int = Field(default=200, ge=8, le=500)
    """The deepest nesting of JSON."""
    turn_bytes: int = Field(default=MIB, ge=KIB)
    """A longer turn keeps its head, its tail and its error lines, and says so."""


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least level that is logged."""
    file_bytes: int = Field(default=5 * MIB, ge=256)
    """The size at which the log file is rotated."""
    files: int = Field(default=3, ge=1)
    """Rotated files to keep."""


class Settings(Section):
    server: ServerSettings = ServerSettings()
    store: StoreSettings = StoreSettings()
    backup: BackupSettings = BackupSettings()
    capture: CaptureSettings = CaptureSettings()
    sync: SyncSettings = SyncSettings()
    bus: BusSettings = BusSettings()
    workers: WorkerSettings = WorkerSettings()
    embedding: EmbeddingSettings = EmbeddingSettings()
    dedup: DedupSettings = DedupSettings()
    distillation: DistillationSettings = DistillationSettings()
    consolidation: ConsolidationSettings = ConsolidationSettings()
    llm: LlmSettings = LlmSettings()
    notes: NotesSettings = NotesSettings()
    reflection: ReflectionSettings = ReflectionSettings()
    decay: DecaySettings = DecaySettings()
    retention: RetentionSettings = RetentionSettings()
    recall: RecallSettings = RecallSettings()
    reranker: RerankerSettings = RerankerSettings()
    gateway: GatewaySettings = GatewaySettings()
    mqtt: MqttSettings = MqttSettings()
    limits: Limits = Limits()
    log: LogSettings = LogSettings()
