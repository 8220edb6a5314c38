"""Estimating how much of some prose is not English, and changing to a model that knows it."""

import os
import re
from collections.abc import Iterable

from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.connect import toml
from memoryd.connect.files import SettingsFile, parse_errors
from memoryd.models.embedder import load_embedder
from memoryd.schemas.errors import InvalidInputError, ModelUnavailableError
from memoryd.text.terms import STOP_WORDS

MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_CODE = re.compile(r"```.*?(?:```|$)|`[^`\n]*`", re.DOTALL)
_PLAIN_WORD = re.compile(r"(?<!\S)[^\W\d_]+(?=[,.;:!?]?(?!\S))")
# Short function words are words of other languages too: "a", "in", "do", "so".
_ONLY_ENGLISH = {word for word in STOP_WORDS if len(word) > 2} - {"was", "also", "will", "her"}
_ONLY_ENGLISH |= {"to", "of", "is", "it", "not"}
_LEAST_WORDS = 6


def use_model(home: Home, model: str) -> None:
    """Name an embedding model in the settings, once it has been downloaded and has run."""
    if load_settings(home).embedding.url or os.environ.get("MEMORYD_EMBEDDING__MODEL"):
        raise InvalidInputError(
            "embedding.url or MEMORYD_EMBEDDING__MODEL chooses the model; nothing was changed"
        )
    home.create()
    file = SettingsFile.read(home.config_file)
    file.check_writable()
    with parse_errors(file.path):
        text = file.text or ""
        if "embedding" in toml.load(text):
            text = toml.put(text, ("embedding", "model"), model)
        else:
            text = toml.put(text, ("embedding",), {"model": model})
    try:
        load_embedder(model)
    except (OSError, ModelUnavailableError) as error:
        raise ModelUnavailableError(f"cannot load {model}: {error}; nothing was changed") from error
    file.replace(text)


def share_not_english(texts: Iterable[str]) -> float:
    """The share among those texts that are long enough, and free enough of code, to tell."""
    verdicts = [verdict for verdict in map(_is_english, texts) if verdict is not None]
    return verdicts.count(False) / max(len(verdicts), 1)


def _is_english(text: str) -> bool | None:
    text = _CODE.sub(" ", text).lower()
    letters = [letter for letter in text if letter.isalpha()]
    beyond_latin = sum(letter > "\u024f" for letter in letters)
    if beyond_latin > max(len(letters) / 5, 3):
        return False
    words = _PLAIN_WORD.findall(text)
    if len(words) < max(_LEAST_WORDS, 0.7 * len(text.split())):
        return None
    return sum(word in _ONLY_ENGLISH for word in words) > len(words) / 25
