"""`memoryd-hook [AGENT] [--home DIR]`: hand an agent's event to the daemon, and print its answer.

This runs before every prompt, so it must start at once and can never fail. It uses the C modules
under `socket` and `threading`, which are slow to import.
"""

import _socket
import _thread
import fcntl
import json
import os
import sys
import time

from memoryd import remote
from memoryd.agents import CLAUDE_CODE
from memoryd.dialects import dialect_of, is_scripted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# The hook ends within a second. The rest of that is for starting Python, and for spooling.
TIMEOUT_SECONDS = 0.7
LONGEST_TIMEOUT_SECONDS = 9.0  # Agents are told to stop a hook after 10.
MAX_EVENT_BYTES = 32 * 1024 * 1024
GIT_SHARE = 0.35  # Of that time, what git may take.
RESEND_BATCH = 20
NOTICE = "memoryd is not answering, so this session starts without its memory. Try `memoryd run`."


def main() -> None:
    try:
        _run(sys.argv[1:])
    finally:
        os._exit(0)  # Any other status could block the agent. This also ends a call that hangs.


def _run(arguments: list[str]) -> None:
    deadline = time.monotonic() + _timeout()
    name, home = _read_arguments(arguments)
    text = _call_with_deadline(deadline, _read_input)
    event, _ = json.JSONDecoder(parse_int=float).raw_decode(text)  # `int` refuses long numbers.
    saved = remote.file_of(home, name)
    url, token = remote.address(os.environ, saved if os.access(saved, os.F_OK) else None)
    if dialect := dialect_of(name, event):
        if dialect.agent.name != name and dialect.has_own_hooks():  # Those have the event too.
            return
        name, event = dialect.agent.name, dialect.translate_event(remote=bool(url))
        text = json.dumps(event)
    if not (event and isinstance(event["hook_event_name"], str) and event["session_id"]):
        return
    if os.environ.get("MEMORYD_HOOKS", "").strip().lower() == "off":
        from memoryd import unrecorded

        since = 0 if event.get("source") == "startup" else time.time()
        unrecorded.switch(home, event["session_id"], since, off=True)
        return
    if is_scripted(name, event):
        text = json.dumps(event := event | {"source": "sdk"})
    envelope = {"agent": name, "id": os.urandom(12).hex()}
    if url and event.get("cwd"):
        envelope |= _describe_project(str(event["cwd"]), event["hook_event_name"])
    state = _describe_state(event) if url else {"seconds": _timeout()}
    # The event is passed on as it came, which is faster than encoding a large one again.
    body = f'{json.dumps(envelope | state)[:-1]}, "event": {text}}}'.encode()
    spool_folder = f"{home}/{'outbox' if url else 'spool'}"

    output = _call_with_deadline(deadline, lambda: _post(*_find_daemon(url, token, home), body))
    if output is not None:
        _print(dialect.translate_answer(output) if dialect else output)
        if url and os.access(spool_folder, os.F_OK):
            _call_with_deadline(deadline, lambda: _resend(spool_folder, url, token))
        return
    if event["hook_event_name"] == "SessionStart":
        _print(json.dumps({"systemMessage": NOTICE}))
    from memoryd import spool

    spool.add(spool_folder, envelope, event)


def _timeout() -> float:
    try:
        chosen = float(os.environ["MEMORYD_HOOK_SECONDS"])
    except (KeyError, ValueError):
        return TIMEOUT_SECONDS
    return min(chosen, LONGEST_TIMEOUT_SECONDS) if chosen > 0 else TIMEOUT_SECONDS


def _call_with_deadline(deadline: float, work: "Callable[[], Any]") -> "Any":
    """Return `work()`, or None if it fails or is late. It runs in a thread: DNS can hang."""
    results = []
    done = _thread.allocate_lock()
    done.acquire()

    def attempt() -> None:
        try:
            results.append(work())
        except Exception:
            results.append(None)
        done.release()

    _thread.start_new_thread(attempt, ())
    return results[0] if done.acquire(timeout=max(deadline - time.monotonic(), 0)) else None


def _read_arguments(arguments: list[str]) -> tuple[str, str]:
    agent, home = CLAUDE_CODE.name, os.environ.get("MEMORYD_HOME", "")
    words = iter(arguments)
    for word in words:
        if word.partition("=")[0] == "--home":
            home = word.partition("=")[2] or next(words, home)
        elif word in ("-h", "--help"):
            _print("Usage: memoryd-hook [AGENT] [--home DIR] < EVENT")
        elif not word.startswith("-"):
            agent = word
    if not home:
        usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
        home = f"{os.environ.get('XDG_DATA_HOME', '').strip() or usual}/memoryd"
    return agent, os.path.expanduser(home)


def _read_input() -> str:
    with open(0, "rb", closefd=False) as stream:
        return stream.read(MAX_EVENT_BYTES).decode(errors="replace").lstrip("\ufeff").strip()


def _print(line: str) -> None:
    if line:
        with open(1, "wb", closefd=False) as stream:
            stream.write(line.encode() + b"\n")


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="replace").strip()
    except (OSError, ValueError):
        return ""


def _find_daemon(url: str, token: str, home: str) -> tuple[str, str]:
    """The daemon's URL and token. This checks the lock as `memoryd.config.lock` does."""
    if url:
        return url, token
    folder = os.open(home, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        with open(f"{home}/lock", "rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                # Taking the lock removes an old daemon.json, so this one is the holder's.
                address = json.loads(_read(f"{home}/daemon.json"))
                return address["url"], address["token"]
    finally:
        os.close(folder)
    raise ConnectionError("no daemon holds the lock, and anything may be on its port")


def _post(url: str, token: str, body: bytes) -> str:
    scheme, _, rest = url.rstrip("/").partition("://")
    authority, slash, prefix = rest.partition("/")
    if not (token and (token + url).isprintable()):
        raise ValueError("the URL or the token does not fit a header")
    # HTTP/1.0, so that the reply comes in one piece and ends with the connection.
    head = (
        f"POST {slash}{prefix}/api/hook HTTP/1.0\r\nHost: {authority}\r\n"
        f"Authorization: Bearer {token}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    )
    connection = _connect(scheme, authority)
    try:
        connection.sendall(head.encode() + body)
        reply = b"".join(iter(lambda: connection.recv(65536), b""))
    finally:
        connection.close()
    headers, _, content = reply.decode().partition("\r\n\r\n")
    if headers.split()[1] != "200":
        raise ConnectionError("the daemon did not take the event")
    return str(json.loads(content)["output"])


def _connect(scheme: str, authority: str) -> _socket.socket:
    if scheme == "https":
        secure = remote.https_connection(authority, LONGEST_TIMEOUT_SECONDS)
        secure.connect()
        opened: _socket.socket = secure.sock
        return opened
    host, _, port = authority.rpartition(":")
    if not (host and port.isdigit()):
        host, port = authority, {"http": "80"}[scheme]
    host = host.strip("[]")
    for family, kind, _, _, address in _socket.getaddrinfo(
        host.encode(), port, 0, _socket.SOCK_STREAM
    ):
        connection = _socket.socket(family, kind)
        if connection.connect_ex(address) == 0:
            return connection
        connection.close()
    raise ConnectionError("nothing listens there")


def _resend(folder: str, url: str, token: str) -> None:
    """Send spooled events to a remote daemon, which cannot read this machine's spool."""
    from memoryd import spool

    for path in spool.waiting(folder)[:RESEND_BATCH]:
        _post(url, token, _read(path).encode())
        spool.remove(path)
    os.rmdir(folder)  # Only if it is empty. The next hook then has nothing to look into.


def _describe_project(folder: str, event: str) -> dict[str, str]:
    """For a daemon that cannot see this disk: the repository's root, origin and first commit."""
    from memoryd.git import find_origin, identity

    if not (root := folder.startswith("/") and identity.own_root(folder)):
        return {"root": folder or "/"}
    found = {"root": root, "origin": find_origin(root)[1]}
    if event in ("SessionStart", "UserPromptSubmit"):  # After these, the daemon knows the folder.
        found["first_commit"] = identity.first_commit(root)
    return {name: value for name, value in found.items() if value}


def _describe_state(event: "dict[str, Any]") -> dict[str, object]:
    """For such a daemon's briefing: the repository as it is now."""
    if event["hook_event_name"] not in ("SessionStart", "PreCompact"):
        return {}
    from memoryd.git.state import read_state

    return {"repository": read_state(str(event.get("cwd") or ""), _timeout() * GIT_SHARE)}


if __name__ == "__main__":
    main()
