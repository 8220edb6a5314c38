"""What memoryd learns from git. It only reads, and runs no program that a repository names.

The hook imports this, so it uses only the standard library, and not pathlib, which loads slowly.
"""

from memoryd.git.files import find_origin, find_root, normalise_remote

__all__ = ["find_origin", "find_root", "normalise_remote"]
