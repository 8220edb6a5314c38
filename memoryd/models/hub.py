"""Files from the Hugging Face cache, downloaded on first use."""

from contextlib import suppress
from pathlib import Path

import structlog
from huggingface_hub import hf_hub_download, list_repo_files, try_to_load_from_cache

from memoryd.models.base import EXPORTS, ONNX_WEIGHTS
from memoryd.schemas.errors import ModelUnavailableError

TOKENIZER = "tokenizer.json"
_BESIDE_WEIGHTS = (
    TOKENIZER,
    "modules.json",
    "1_Pooling/config.json",
    "config_sentence_transformers.json",
)

log = structlog.get_logger()


def fetch(repository: str, name: str) -> Path:
    """Return a file's path, downloading it only if it is not cached."""
    cached = try_to_load_from_cache(repository, name)
    if isinstance(cached, str):
        return Path(cached)
    log.info("downloading", model=repository, file=name)
    return Path(hf_hub_download(repository, name))  # Shows its progress on stderr.


def fetch_export(model: str) -> Path:
    """Return the cache's folder for the model's ONNX export, downloading what it lacks."""
    if repository := EXPORTS.get(model):
        fetch(repository, ONNX_WEIGHTS[0])
        return fetch(repository, TOKENIZER).parent
    for repository in repositories(model):
        if _holds(repository, TOKENIZER) and any(_holds(repository, n) for n in ONNX_WEIGHTS):
            return fetch(repository, TOKENIZER).parent
    repository, files = _listing(model)
    weights = next((name for name in ONNX_WEIGHTS if name in files), None)
    if weights is None or TOKENIZER not in files:
        raise ModelUnavailableError(
            f"{model} has no ONNX export, so it needs torch: install the extra, "
            "memoryd[sentence-transformers], and restart"
        )
    # The weights come last, so that having them means having the rest.
    for name in (*_BESIDE_WEIGHTS, f"{weights}_data", weights):
        if name in files:
            fetch(repository, name)
    return fetch(repository, TOKENIZER).parent


def _listing(model: str) -> tuple[str, list[str]]:
    *guesses, last = repositories(model)
    for repository in guesses:
        with suppress(OSError):  # The hub's errors. The last name will meet any that matters.
            return repository, list_repo_files(repository)
    return last, list_repo_files(last)


def repositories(model: str) -> list[str]:
    """List the repositories that a name may mean, since its owner can be left out."""
    return [model] if "/" in model else [f"sentence-transformers/{model}", model]


def knows(repository: str, name: str) -> bool:
    """Whether the cache holds the file, or a note that the repository has none."""
    return _cached(repository, name) is not None


def holds_any(model: str, names: tuple[str, ...]) -> bool:
    return any(_holds(repository, name) for repository in repositories(model) for name in names)


def revision(model: str) -> str:
    """The commit of the cached copy, which any program that shares the cache may update."""
    for repository in repositories(model):
        for name in ("modules.json", "config.json", TOKENIZER):
            if isinstance(cached := _cached(repository, name), str):
                return Path(cached).parent.name[:12]
    return ""


def _holds(repository: str, name: str) -> bool:
    return isinstance(_cached(repository, name), str)


def _cached(repository: str, name: str) -> object:
    try:
        return try_to_load_from_cache(repository, name)
    except ValueError:  # No repository could have this name.
        return None
