"""A person's own sentences in a prompt, without what they pasted or quoted."""

import re

from memoryd.reading.sentences import sentences
from memoryd.schemas.records import Turn
from memoryd.text.authorship import typed_text

LONGEST_SENTENCE = 500
# Nobody types more than this. Of a longer prompt, only its first and last paragraph are theirs.
_LONGEST_TYPED = 2000
_MOST_LINES = 30

# From a heading, a role, a tag, a diff or "the page says:" on, the text is someone else's.
_DOCUMENT = re.compile(
    r"^(?:#{1,6} |\*\*|@@ |diff --git|---|<\w+>|you are an? |your (?:task|job|role) )"
    r"|\b(?:says?|(?<!\bi )said|reads?|wrote|following|translate|summari[sz]e|proofread)\b"
    r"[^\n]{0,40}:",
    re.IGNORECASE | re.MULTILINE,
)
_SOURCE = (
    r"\b(?:error|warning|log|output|review|comment|feedback|readme|doc|message|e?mail|issue|ticket"
    r"|page|article|post|thread)s?\b"
)
# A line that hands over to someone else's text, which starts on the next line. Two empty lines
# there are what is left of a fenced or marked paste, and what follows them is the person's again.
_HANDOVER = re.compile(
    rf"(?:{_SOURCE}[^\n.]{{0,30}}:|\bhere(?:['’]s| is| are) [^\n.]{{0,30}}{_SOURCE}[^\n.]{{0,30}}"
    r"|\bfrom (?!now|here)[^\n.]{1,30}:|\bthis (?:is )?from [^\n]{1,40}"
    r"|\b(?:look at|think (?:of|about)|thoughts on|check out|read) this)[ .:?]*\n(?!\n\n)",
    re.IGNORECASE,
)
# Capture puts the agent's question on one line, and ends it with a question mark.
_QUESTION = re.compile(r".*[?？](?= |$)")
_NOT_PROSE = re.compile(
    r"""^(?:[>+$#<{}\[\]"│➜]|//|\ {3}|\t|\d\d:\d\d|\S+:\d+) | [{};]\s*$""", re.X
)
# A list's bullets, an attachment's label, and the mark that goes on to a new line.
_MARKS = re.compile(r"^ {0,2}(?:[-*•]|\d+[.)]) |\[Image #?\d*\]|\\$", re.MULTILINE)
# A terminal breaks a long line and indents the rest.
_WRAPPED = re.compile(r"(?<=\S) ?\n {1,2}(?=[^\s*•-])")


def typed_sentences(turn: Turn) -> list[str]:
    """The sentences of a turn that its author typed. There are none unless that is a person."""
    return own_sentences(question_and_words(turn)[1])


def question_and_words(turn: Turn) -> tuple[str, str]:
    """The agent's question, if the turn is an answer to one, and the person's words.

    Either may hold question marks. Cutting at the last never takes the agent's words for theirs.
    """
    text = typed_text(turn)
    question = _QUESTION.match(text) if turn.tool else None
    return (question[0], text[question.end() :].strip()) if question else ("", text)


def own_sentences(text: str) -> list[str]:
    """The sentences of a prompt that are not code, a log, or a document that it hands over."""
    prose = "\n".join(f"\n{text}".replace("\n~~~", "\n```").split("```")[::2]).strip()
    if len(prose) > _LONGEST_TYPED or prose.count("\n") > _MOST_LINES:
        first, *rest = prose.split("\n\n")
        ends = [part for part in (first, *rest[-1:]) if "\n" not in part.strip()]
        prose = "\n".join(ends[:1] if _DOCUMENT.search(prose) else ends)[:_LONGEST_TYPED]
    if handover := _HANDOVER.search(prose):
        prose = prose[: handover.end()]
    if document := _DOCUMENT.search(prose):
        before, _, introduction = prose[: document.start()].rpartition("\n")
        prose = "\n".join([before, *sentences(introduction)[:-1]])
    lines = _MARKS.sub("", _WRAPPED.sub(" ", prose)).splitlines()
    found = (sentence for line in lines if _is_prose(line) for sentence in sentences(line))
    return list(dict.fromkeys(s for s in found if 3 < len(s) <= LONGEST_SENTENCE))


def _is_prose(line: str) -> bool:
    """A line of capitalised words is a heading or a table's, pasted from some tool."""
    words = [word for word in line.split() if len(word) > 3]
    return not (_NOT_PROSE.search(line) or (len(words) > 2 and all(map(str.istitle, words))))
