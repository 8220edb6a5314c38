"""Sessions that ran with `MEMORYD_HOOKS=off`, and so are stored by no route.

Only the hook sees that variable, so it leaves a file for the session in the home, whether or not a
daemon runs. Each line says when recording went off or on, as it can be resumed either way.
"""

import os
from contextlib import suppress

FOLDER = "unrecorded"
# An agent may date a prompt a little before it runs the hook for it.
LEAD_SECONDS = 1.0

Switch = tuple[float, bool]
"""A time, and whether recording was off from then on."""


def switch(home: str, session: str, at: float, *, off: bool) -> None:
    """Note that recording is off, or on again, unless it already is."""
    if is_off(switches(home, session), at) == off:
        return
    os.makedirs(home, 0o700, exist_ok=True)
    os.makedirs(f"{home}/{FOLDER}", 0o700, exist_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    with open(os.open(_file(home, session), flags, 0o600), "w") as file:
        file.write(f"{at - LEAD_SECONDS} {'off' if off else 'on'}\n")


def switches(home: str, session: str) -> list[Switch]:
    found = []
    with suppress(OSError, ValueError), open(_file(home, session)) as file:
        for at, state in map(str.split, file):
            found.append((float(at), state == "off"))
    return found


def is_off(noted: list[Switch], at: float) -> bool:
    return next((off for since, off in reversed(noted) if since <= at), False)


def _file(home: str, session: str) -> str:
    """In hexadecimal, so that no id can lead out of the folder."""
    return f"{home}/{FOLDER}/{session.encode(errors='replace')[-100:].hex()}"
