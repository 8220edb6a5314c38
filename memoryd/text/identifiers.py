"""Finding identifiers: the names in a text that must be kept exactly as written."""

import re
from functools import lru_cache

# Anything longer is an encoded blob, not a name.
_LONGEST = 300

# Scripts written without spaces are left out, so that a name ends where their prose resumes.
_RUN = re.compile(
    r"https?://[!#-&*-;=?-Z_a-z~]+|(?:[A-Z]:(?=\\))?[-+./0-9@A-Z\\_a-z~À-ÖØ-öø-ԯ]{2,}"
)
_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)*")
_WHOLE = re.compile(
    r"""
      https?://.+
    | --[a-zA-Z][\w-]+ | -[a-zA-Z]{1,3}                    # flag
    | (?:~|\.\.?)?/[\w.@]\S+ | [A-Z]:\\.+ | @[\w-]+/.+     # rooted path, scoped package
    | \.[a-z][\w./-]{2,}                                   # dotfile
    | [A-Z]{1,6}-?\d{3,} | E(?:NO|CONN|ADDR)[A-Z]{3,}     # error code
    | E(?:ACCES|PERM|EXIST|INVAL|PIPE|BUSY|TIMEDOUT|ISDIR|MFILE|AGAIN|RESOLVE)
    | (?=.*\d)(?=.*[a-f])[0-9a-f]{7,}(?:-[0-9a-f]{4,})*    # hash, UUID
    | v?\d+(?:\.\d+)+                                      # version
    """,
    re.VERBOSE,
)
_PART = re.compile(
    r"""
      [^\W_]_+[^\W_] | ^__?[^\W_]                          # snake_case
    | [a-z][A-Z] | [a-z]\d+[A-Z] | [A-Z]{2}[a-z]{2}        # camelCase
    | \w\w\.[a-zA-Z] | \w\.[a-zA-Z]{2} | ^\w\.[ch]$        # file, dotted name
    | \d\.\d+\.\d                                          # version
    | [a-z]/[\w.-]+/[a-z]                                  # relative path
    """,
    re.VERBOSE,
)


def find_identifiers(text: str) -> list[str]:
    """Paths, versions, symbols, flags, error codes, URLs and hashes: verbatim, in order, once."""
    words = (
        w for w in dict.fromkeys(text.split()) if not (w.isalpha() and w.islower() and w.isascii())
    )
    runs = dict.fromkeys(_RUN.findall(" ".join(words)))
    names = (_identifier(run) for run in runs if len(run) <= _LONGEST)
    return list(dict.fromkeys(filter(None, names)))


def find_numbers(text: str) -> list[str]:
    return _NUMBER.findall(text)


def holds(text: str, name: str) -> bool:
    """Whether the name is there whole: 2.1 is not in 2.10, nor in 2.1.3."""
    if name not in text:
        return False
    before, after = (r"(?<!\d)", r"(?!\d)") if _NUMBER.fullmatch(name) else (r"(?<!\w)", r"(?!\w)")
    before = before if name[0].isalnum() or name[0] == "_" else ""
    return re.search(rf"{before}(?<!\d\.){re.escape(name)}{after}(?!\.\d)", text, re.A) is not None


def is_identifier(word: str) -> bool:
    is_plain = word.isalpha() and word[1:].islower()
    return not is_plain and _identifier(word) == word


@lru_cache(maxsize=16_384)
def _identifier(run: str) -> str | None:
    name = run.rstrip(".,:;!?*-+\\")
    if _WHOLE.fullmatch(name):
        return name
    name = name.lstrip("-+")
    return name if _PART.search(name) else None
