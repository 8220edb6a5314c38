"""Remove a terminal's colour codes."""


def without_colours(text: str) -> str:
    """Return the text without colours and cursor moves. Links stay, with any secret in them."""
    if "\x1b" not in text:
        return text
    from click import unstyle  # The hook imports this module, and must start quickly.

    return unstyle(text)
