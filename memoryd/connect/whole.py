"""A file that is ours as a whole, such as a plugin, seen as settings with one key."""

from memoryd.connect.edits import KeyPath

PATH = ("text",)


def load(text: str) -> dict[str, str]:
    return dict.fromkeys(PATH, text) if text else {}


def put(text: str, path: KeyPath, value: object) -> str:
    return str(value)


def delete(text: str, path: KeyPath) -> str:
    return ""
