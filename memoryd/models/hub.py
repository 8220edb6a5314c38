"""Files from the Hugging Face cache, downloaded on first use."""

from pathlib import Path

import structlog
from huggingface_hub import hf_hub_download, try_to_load_from_cache

log = structlog.get_logger()


def fetch(repository: str, name: str) -> Path:
    """Return a file's path, downloading it only if it is not cached."""
    cached = try_to_load_from_cache(repository, name)
    if isinstance(cached, str):
        return Path(cached)
    log.info("downloading", model=repository, file=name)
    return Path(hf_hub_download(repository, name))  # Shows its progress on stderr.


def repositories(model: str) -> list[str]:
    """List the repositories that a name may mean, since its owner can be left out."""
    return [model] if "/" in model else [f"sentence-transformers/{model}", model]


def knows(repository: str, name: str) -> bool:
    """Whether the cache holds the file, or a note that the repository has none."""
    return _cached(repository, name) is not None


def revision(model: str) -> str:
    """The commit of the cached copy, which any program that shares the cache may update."""
    for repository in repositories(model):
        for name in ("modules.json", "config.json"):
            if isinstance(cached := _cached(repository, name), str):
                return Path(cached).parent.name[:12]
    return ""


def _cached(repository: str, name: str) -> object:
    try:
        return try_to_load_from_cache(repository, name)
    except ValueError:  # No repository could have this name.
        return None
