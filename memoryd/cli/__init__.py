"""The command line. Each module holds one group of commands."""

import gc
import os


def main() -> None:
    # Imports make many objects and no garbage. `app` collects again once it has its command.
    gc.disable()
    # Looking for plugins means reading the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")

    from memoryd.cli import app

    app.main()
