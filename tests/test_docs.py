"""The manual's links lead somewhere, and the README leads to every page."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))


def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each link or image that stays in the repository."""
    for block in blocks(page):
        for token in block.children or ():
            url = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "")
            if not url.scheme and (url.path or url.fragment):
                yield (page.parent / url.path).resolve() if url.path else page, url.fragment


def anchors(page):
    tokens = blocks(page)
    titles = [tokens[at + 1].content for at, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in (*ROOT.glob("*.md"), *MANUAL)
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]

    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(MANUAL) - {target for target, _ in links(ROOT / "README.md")} == set()
