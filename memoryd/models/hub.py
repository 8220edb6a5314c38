"""Files from the Hugging Face cache, downloaded on first use."""

from pathlib import Path

import structlog
from huggingface_hub import hf_hub_download, try_to_load_from_cache

log = structlog.get_logger()


def fetch(repository: str, name: str) -> Path:
    """A cached file costs no request, so a start never waits on the network."""
    cached = try_to_load_from_cache(repository, name)
    if isinstance(cached, str):
        return Path(cached)
    log.info("downloading", model=repository, file=name)
    return Path(hf_hub_download(repository, name))  # Shows its progress on stderr.
