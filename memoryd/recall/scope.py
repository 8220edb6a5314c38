"""A request's filters, as the scope of a probe."""

from memoryd.schemas.records import Category, Passage
from memoryd.schemas.requests import Recall
from memoryd.store.search import Probe
from memoryd.text.terms import query_terms


def scope_of(
    request: Recall, projects: tuple[int, ...] | None, sessions: tuple[int, ...] | None
) -> Probe:
    categories = tuple(
        category
        for category in Category
        if (not request.kinds or category.kind in request.kinds)
        and (not request.types or category.name.lower() in request.types)
    )
    return Probe(
        projects=projects,
        sessions=sessions,
        categories=categories if len(categories) < len(Category) else None,
        since=request.since.timestamp() if request.since else None,
        until=request.until.timestamp() if request.until else None,
        required_terms=query_terms(_path(request.file)) if request.file else (),
    )


def names_file(passage: Passage, file: str | None) -> bool:
    """The index knows only that a passage has each word of the path. This checks the path."""
    return file is None or _path(file) in passage.text.replace("\\", "/")


def _path(file: str) -> str:
    return file.replace("\\", "/").removeprefix("./")
