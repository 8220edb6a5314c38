"""Decide from the words alone whether two memories may be one.

Both forms keep everything but a short list of differences known to be harmless, so a script or a
notation that nobody thought of is kept apart. Both are stored as hashes: changing either means
that older memories stop matching until they are hashed again. They only find the candidates for a
merge. What can be told only from a pair of texts is left to `differ_in_case`.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

_TYPOGRAPHY = str.maketrans("‘’“”", "''\"\"", "\ufeff\u200b\u00ad")
# Code and quotations are literal: their case, articles and punctuation all count.
_PIECE = re.compile(
    r"""```(?:[\w+-]*\n)?(?P<fenced>(?s:.+?))```
    | `(?P<code>[^`\n]+)`(?!\w)
    | (?P<quoted>"[^"\n]{0,200}"|'[^'\n]{0,200}')(?!\w)
    | (?P<bullet>^[ \t]*+(?:[-*•]|\#{1,6})[ ](?=[^\d\s]))
    | (?P<indent>\n[ \t]++(?![-*•][ ]))
    | (?P<word>\S+)""",
    re.VERBOSE | re.MULTILINE,
)
_BLOCK = re.compile(r":\n[ \t]+[^-*•\s]")
_BOLD = re.compile(r"(?<!\S)\*\*(?=[\w`])([^*\n]+)(?<![\s/])\*\*(?![\w/*]|\.\w)")
_ITALIC = re.compile(r"(?<!\S)([*_])([^\W\d_]+(?: [^\W\d_]+){0,20})\1(?=[.,!]?(?:\s|$))")
_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?")
_UNIT = re.compile(r"[KMGTP]i?(?:b|bps|bit)|M[smwg]")
_STOPS = ".!。！।"

_ARTICLES = {"a", "an", "the"}
# After these, "a" is a name ("copy a to b") or turns the sense ("a few", "few").
_KEEPS_ARTICLE = set(
    "few little and or to is in on of with from before after into as for by then".split()  # noqa: SIM905
)
_POLITE = {"please", "kindly"}
_STRESSED = {"always", "never", "not", "must", "do", "don't", "only", "important"}
_CONTRACTIONS = {"can't": "can not", "cannot": "can not", "won't": "will not", "let's": "let us"}
_CONTRACTIONS |= {f"{word}'s": f"{word} is" for word in ("it", "that", "there", "here", "what")}
_ENDINGS = {"n't": " not", "'re": " are", "'ve": " have", "'ll": " will", "'m": " am"}

_TAKES_CLAUSE = {"check", "ensure", "sure", "verify", "note", "remember", "means", "decided", "so"}
_CONJUNCTIONS = {"and", "or", "but", "because", "so", "then"}
# Before one of these, a sentence's first word is a name, so its capital may be its own.
_AFTER_A_NAME = set(
    "is table column field schema database index class type struct enum module"  # noqa: SIM905
    " package function method variable key file folder directory branch tag bucket queue topic"
    " role group label namespace component model".split()
)
_NAMING = {"name", "names", "named", "called", "spelt", "spelled", "case"}


class _Token(NamedTuple):
    text: str
    prose: bool = False
    written: str = ""
    """The word before its case was folded, where that case may belong to a name."""


_STOP = _Token(".", prose=True)
_COMMA = _Token(",", prose=True)


def normalise(text: str) -> str:
    """The form in which equal memories merge with no vector.

    It drops spacing, articles, politeness, Markdown marks, end punctuation, contractions, and
    case outside identifiers, flags and units. A question mark stays: a question states nothing.
    """
    return _join(_tokens(text)) or " ".join(text.split())


def signature(text: str) -> str:
    """The form that two memories must share before their similarity may merge them.

    Beyond `normalise`, it forgives "is" before a participle, "that" before a clause, and the comma
    before a conjunction.
    """
    return _join(_essential(text)) or " ".join(text.split())


def differ_in_case(first: str, second: str) -> bool:
    """Whether two texts of one signature spell a name differently, as `Users` and `users`.

    Any word may be a name. A capital is forgiven only where the sentence explains it: at its
    start, for stress, or because all of it is in capitals.
    """
    return any(
        one.written and other.written and one.written != other.written
        for one, other in zip(_essential(first), _essential(second), strict=False)
    )


def _essential(text: str) -> list[_Token]:
    tokens = _tokens(text)
    neighbours = zip([_STOP, *tokens], tokens, [*tokens[1:], _STOP], strict=False)
    return [token for before, token, after in neighbours if not _is_filler(before, token, after)]


def _is_filler(previous: _Token, token: _Token, following: _Token) -> bool:
    if not token.prose or previous == _STOP or not _leads_on(following):
        return False
    if token == _COMMA:
        return following.text in _CONJUNCTIONS
    if token.text in ("is", "are"):
        return following.text.endswith(("ed", "ing"))
    return token.text == "that" and previous.text in _TAKES_CLAUSE


def _join(tokens: list[_Token]) -> str:
    # Escaped, so that the dot of "git add ." is no full stop.
    return " ".join(
        f"`{text}`" if text in ".," and not prose else text for text, prose, _ in tokens if text
    )


def _leads_on(following: _Token) -> bool:
    return any(character.isalnum() for character in following.text)


def _tokens(text: str) -> list[_Token]:
    text = unicodedata.normalize("NFC", text.translate(_TYPOGRAPHY)).replace("\r\n", "\n").strip()
    tokens = _fold_case(list(_split(text)))
    words = [word for token in tokens for word in _expand(token)]
    kept: list[_Token] = []
    for token, following in zip(words, [*words[1:], _STOP], strict=False):
        previous = kept[-1] if kept else _STOP
        if token.prose and token.text in _POLITE:
            if previous == _COMMA:
                kept.pop()
        elif token in (_STOP, _COMMA):
            if previous != _STOP:
                kept.append(token)
        elif not _is_article(previous, token, following):
            kept.append(token)
    return _without_sign_off(kept)


def _is_article(previous: _Token, token: _Token, following: _Token) -> bool:
    if not token.prose or token.text not in _ARTICLES or not _leads_on(following):
        return False
    if token.text != "a":
        return True
    is_operand = previous.text.startswith("-") or (not previous.prose and not _leads_on(previous))
    return not is_operand and following.text not in _KEEPS_ARTICLE and len(following.text) > 1


def _without_sign_off(tokens: list[_Token]) -> list[_Token]:
    if tokens[-1:] == [_STOP]:
        tokens = tokens[:-1]
    for thanks in (["thanks"], ["thank", "you"]):
        ending = tokens[-len(thanks) - 1 :]
        if [token.text for token in ending[1:]] == thanks and ending[0] in (_STOP, _COMMA):
            return tokens[: -len(ending)]
    return tokens


def _split(text: str) -> Iterator[_Token]:
    indented = _BLOCK.search(text)  # In Python or YAML, indentation is meaning.
    if "```" not in text:
        text = _outside_code(text)
    after_literal = -1
    for piece in _PIECE.finditer(text):
        kind = piece.lastgroup or "word"
        if kind == "word":
            yield from _split_word(piece[0], attached=piece.start() == after_literal)
        elif kind == "bullet":
            yield _STOP
        elif kind == "indent":
            yield _Token(repr(piece[0]) if indented else "")
        else:
            yield _Token(piece[kind].strip("\n"))
            after_literal = piece.end()


def _outside_code(text: str) -> str:
    """Drop emphasis marks, which inside backticks are globs and operators."""
    parts = _BOLD.sub(r"\1", text).split("`") if "**`" in text else text.split("`")
    parts[::2] = [_ITALIC.sub(_unemphasised, _BOLD.sub(r"\1", part)) for part in parts[::2]]
    return "`".join(parts)


def _unemphasised(match: re.Match[str]) -> str:
    """Drop a match's emphasis marks, unless it may be a name such as _id_."""
    is_name = match[1] == "_" and " " not in match[2] and match[2].lower() not in _STRESSED
    return match[0] if is_name else match[2]


def _split_word(word: str, *, attached: bool) -> Iterator[_Token]:
    """Part a word from its punctuation, unless that belongs to it: `..`, `./...`, `:q!`."""
    core = word.rstrip(_STOPS + ",")
    mark = word[len(core) :]
    prose = bool(_WORD.fullmatch(core))
    if core and not prose and core.isascii():
        closes = core[-1].isalnum() or core[-1] in ")]\"'%+#`"
        if not closes or (mark not in (".", ",") and not (mark == "!" and core[-1].isdigit())):
            core, mark = word, ""
    elif not core and not attached:
        core, mark = word, ""
    if core:
        yield _Token(core, prose)
    if mark:
        yield _COMMA if mark.endswith(",") else _STOP


def _fold_case(tokens: list[_Token]) -> list[_Token]:
    tokens = [token for token in tokens if token.text]
    pairs = list(zip([_STOP, *tokens], tokens, strict=False))
    spellings = {token.text for previous, token in pairs if previous != _STOP} - _ARTICLES
    words = [token.text for token in tokens if token.prose and token.text[0].isalpha()]
    shouted = len(words) > 3 and all(word.isupper() for word in words)

    def folds(previous: _Token, word: str) -> bool:
        if (previous.text[-1].isdigit() and len(word) <= 3) or _UNIT.fullmatch(word):
            return False
        if previous.text.startswith("-") or previous.text.endswith("="):
            return False
        if shouted or word.lower() in _STRESSED:
            return True
        if len(word) == 1:
            return word == "I" or (word == "A" and previous == _STOP)
        # "Rename User to user" tells two names apart by their case.
        contrasted = previous != _STOP and word.lower() in spellings
        return word[1:].islower() and not contrasted

    about_names = not _NAMING.isdisjoint(words)

    def fold(previous: _Token, token: _Token, following: _Token) -> _Token:
        word = token.text
        if token in (_STOP, _COMMA):
            return token
        opens_plainly = previous == _STOP and not about_names and not _follows_name(following)
        explained = shouted or (opens_plainly and not word.islower())
        written = "" if explained or len(word) == 1 or word.lower() in _STRESSED else word
        folded = word.lower() if token.prose and folds(previous, word) else word
        return _Token(folded, token.prose, written)

    return list(map(fold, [_STOP, *tokens], tokens, [*tokens[1:], _STOP]))


def _follows_name(token: _Token) -> bool:
    return token == _STOP or token.text in _AFTER_A_NAME


def _expand(token: _Token) -> list[_Token]:
    if not token.prose or ("'" not in token.text and token.text != "cannot"):
        return [token]
    text = _CONTRACTIONS.get(token.text, token.text)
    for ending, full in _ENDINGS.items():
        if text.endswith(ending):
            text = text.removesuffix(ending) + full
    return [_Token(word, prose=True) for word in text.split()]
