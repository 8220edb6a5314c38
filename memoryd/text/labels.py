"""How an item is named to a reader."""

from memoryd.schemas.records import Category


def label(category: Category, speaker: str | None = None, detail: str | None = None) -> str:
    """`detail` is a turn's tool, or a memory's reflection kind."""
    name = category.name.lower()
    if category is Category.REFLECTION and detail:
        return f"{name}:{detail.title()}"
    if category in (Category.CALL, Category.RESULT, Category.FAILURE):
        return f"{detail or 'tool'} {name}"
    return speaker or name
