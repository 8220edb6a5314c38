"""Settings: the defaults, then config.toml, then MEMORYD_<SECTION>__<KEY>."""

import difflib
import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from memoryd.config.home import Home
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.settings import Settings

PREFIX = "MEMORYD_"
NAMES = tuple(f"{section}.{key}" for section, keys in Settings() for key, _ in keys)


class Choice(NamedTuple):
    name: str
    value: object
    origin: str


def load_settings(home: Home, env: Mapping[str, str] = os.environ) -> Settings:
    choices = {choice.name: choice for choice in (*_from_file(home.config_file), *_from_env(env))}
    sections: dict[str, dict[str, object]] = {}
    for name, value, origin in choices.values():
        if name not in NAMES:
            raise InvalidInputError(f"{origin}: there is no setting {name}{_suggestion(name)}")
        section, key = name.split(".")
        sections.setdefault(section, {})[key] = value
    try:
        return Settings.model_validate(sections)
    except ValidationError as error:
        # The value is left out of the message: a URL may hold a password.
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"][:2]))
        origin = choices[name].origin if name in choices else "settings"
        raise InvalidInputError(f"{origin}: {name}: {problem['msg']}") from None


def _from_file(file: Path) -> Iterator[Choice]:
    for section, keys in _read_toml(file).items():
        if not isinstance(keys, dict):
            raise InvalidInputError(
                f"{file}: {section} is not in a [section]{_suggestion(section)}"
            )
        for key, value in keys.items():
            yield Choice(f"{section}.{key}", value, str(file))


def _from_env(env: Mapping[str, str]) -> Iterator[Choice]:
    for variable, value in env.items():
        if variable.startswith(PREFIX) and "__" in variable and value:
            yield Choice(variable.removeprefix(PREFIX).lower().replace("__", "."), value, variable)


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        data = file.read_bytes()
        return tomllib.loads(data.decode(json.detect_encoding(data)))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise InvalidInputError(f"cannot read {file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"{file} is not UTF-8 or UTF-16 text") from error
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{file} is not valid TOML: {error}") from error


def _suggestion(name: str) -> str:
    close = [known for known in NAMES if known.endswith(f".{name}")]
    close = close or difflib.get_close_matches(name, NAMES, n=1)
    return f"; did you mean {close[0]}?" if close else ""
