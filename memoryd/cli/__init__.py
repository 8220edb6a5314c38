"""The command line. Each module holds one group of commands."""

import gc
import os


def main() -> None:
    # Imports make many objects and no garbage. `resume_collecting` ends this pause.
    gc.disable()
    # Looking for plugins means reading the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")

    from memoryd.cli import start

    start.main()
