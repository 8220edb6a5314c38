"""Pairing a name with a value that is another field of its record.

Cloud CLIs, manifests and plans list `name: DB_PASSWORD` and `value: …` apart, in either order and
with other fields between. One tolerant reader serves JSON, YAML, HCL, XML and a command's options,
since output is often cut short, or has a margin that no parser would take.
"""

import re
from collections.abc import Iterator

from memoryd.text.redaction.layout import INDENT, MARGIN, NEXT_LINE, around
from memoryd.text.redaction.literals import Pair, Tie, Value, ends_line, read_value
from memoryd.text.redaction.names import Meaning, Name, meaning_of, words_of
from memoryd.text.redaction.values import REDACTED, pattern

_NAMING = r"(?:parameter|option|variable|secret|output)?_?(?:name|key)|id|variable"
_HOLDING = r"(?:parameter|output|secret|string|plain)?_?value|default|string|body|data"
_LINE = rf"(?m){MARGIN}(?P<indent>{INDENT})(?P<body>.*)\n?"
_TOKEN = r"""(?x)
    (?P<open>(?:"(?P<block>[\w./-]{1,128}+)"[ ])?\{)
  | (?P<close>\})
  | <(?P<element>[\w:]{1,40}+)>(?=[^<\s])
  | (?<![\w-])--(?P<option>[\w-]{1,40}+)[ =](?!-)
  | (?<![\w./-])(?P<key>[\w./-]{1,128}+)["']?[ \t]{0,80}+(?:=>|=|:(?![/a-zA-Z]))[ \t]{0,80}+
"""
# What stands before a name that is itself a value, and after one that heads a block.
_GIVEN = (
    r"""(?:name|key|id|variable|type|kind)(?:["']?[ ]{0,40}[:=>]|[ ])[ ]{0,40}["']?[\w/:.-]*$"""
)
_ENDS_VALUE = r"""["'<,/]|[ ]--|[ ]\\|\r?\n|$"""
_HEADS_BLOCK = r"""["']?(?::[ ]?\{|:\r?\n|[ ](?:=[ ])?\{)"""
_HOLDER = r"""(?:(?:value|default|body)(?:["']?[ ]{0,40}+[:=]|>)|--value[ ]|<string>)"""
_LONG_VALUE = r"""[ "']{0,4}+[\w+/=-]{16}"""
_LISTING = r"""(?<=s)["']?[ :={]{1,4}\s{1,80}["']?[\w.-]{1,64}["']?[ ]?[:=][ ]["']?[\w+/-]{16}"""
_KUBERNETES = r"""kind["']?:[ ]?["']?secret\b"""
_COLLECTIONS = ("passwords", "secrets", "tokens", "keys")
_REACH = 1000
_MANIFEST_REACH = 65536


class _Record:
    """The fields at one level of nesting, under the key that holds them."""

    def __init__(self, label: str, parent: "_Record | None", indent: int | None) -> None:
        self.label = label
        self.parent = parent
        self.indent = indent  # None between braces, where indentation says nothing.
        self.fields: list[tuple[str, Value, Tie]] = []
        self.keys: set[str] = set()

    def says(self, key: str, text: str) -> bool:
        return key in self.keys and any(k == key and v.text == text for k, v, _ in self.fields)


def pairs(text: str, lowered: str, names: list[Name]) -> Iterator[Pair]:
    likely = [name for name in names if _may_name_record(lowered, name)]
    if not likely:
        return
    is_manifest = pattern(_KUBERNETES).search(lowered)
    lists = any(pattern(_LISTING).match(lowered, name.end) for name in likely)
    is_sure = any(name.meaning > Meaning.PERHAPS or name.text.isupper() for name in likely)
    holder = _HOLDER if is_sure else _HOLDER + _LONG_VALUE
    for start, end in around([n.start for n in likely], _MANIFEST_REACH if is_manifest else _REACH):
        if is_manifest or lists or pattern(holder).search(lowered, start, end):
            records = _Reader().read(text, start, end)
            secrets = {record for record in records if record.says("kind", "Secret")}
            for record in records:
                yield from _pairs_of(record, in_secret=record.parent in secrets)


def _may_name_record(lowered: str, name: Name) -> bool:
    if pattern(_HEADS_BLOCK).match(lowered, name.end):
        return True
    if not pattern(_ENDS_VALUE).match(lowered, name.end):
        return False
    return bool(pattern(_GIVEN).search(lowered, max(0, name.start - 96), name.start))


def _pairs_of(record: _Record, *, in_secret: bool) -> Iterator[Pair]:
    if in_secret and record.label in ("data", "stringData"):
        for _, value, _ in record.fields:
            yield Pair("data", Meaning.PASSWORD, value, Tie.VERBATIM)
    elif record.label.lower().endswith(_COLLECTIONS) and meaning_of(record.label):
        for key, value, _ in record.fields:
            if meaning_of(f"key {key}"):  # Not its id, its name or its path.
                yield Pair(record.label, Meaning.PERHAPS, value, Tie.BESIDE)
    if held := [field for field in record.fields if pattern(_HOLDING).fullmatch(field[0])]:
        name, meaning = _name_of(record)
        yield from (Pair(name, meaning, value, tie) for _, value, tie in held if meaning)


def _name_of(record: _Record) -> tuple[str, Meaning]:
    if record.says("type", "SecureString") or record.says("sensitive", "true"):
        return "", Meaning.PASSWORD
    names = [value.text for key, value, _ in record.fields if pattern(_NAMING).fullmatch(key)]
    # A name is one word, or a path. "Change your password" is a title.
    name = max((name[-128:] for name in names if " " not in name), key=meaning_of, default="")
    name = name if names else record.label
    is_form = "placeholder" in record.keys or "label" in record.keys or "description" in record.keys
    if is_form and len(words_of(name)) == 1:
        return name, min(meaning_of(name), Meaning.KEY)
    return name, meaning_of(name)


class _Reader:
    """Nests records by braces and by indentation. A key that comes again starts the next one."""

    def __init__(self) -> None:
        self._current = _Record("", None, 0)
        self._records = [self._current]
        self._label = ""  # The last key that had no value of its own.

    def read(self, text: str, start: int, end: int) -> list[_Record]:
        for line in pattern(_LINE).finditer(text, start, end):
            position = line.start("body")
            if line["body"].strip() in ("", "--", "---"):
                if self._current.indent is not None:
                    self._next_record()
                continue
            self._indent(len(line["indent"]))
            while token := pattern(_TOKEN).search(text, position, line.end()):
                position = token.end()
                if token["open"]:
                    self._enter(token["block"] or self._label, None)
                elif token["close"]:
                    self._close()
                else:
                    position = self._field(text, token, first=token.start() == line.start("body"))
        return self._records

    def _field(self, text: str, token: re.Match[str], *, first: bool) -> int:
        """Take in the field that a token begins, and return where it ends."""
        written = token["key"] or token["option"] or token["element"]
        key, position = written.lower(), token.end()
        if block := pattern(rf"[>|][-+]?{NEXT_LINE}").match(text, position):
            position = block.end()
        opens = text.startswith(("{", "["), position) and not text.startswith(REDACTED, position)
        if opens or not (value := read_value(text, position, alone=first and bool(token["key"]))):
            self._label = written
            return position
        # A diff gives a value twice, once as it was and once as it is.
        if key in self._current.keys and (
            key == self._current.fields[0][0] or not pattern(_HOLDING).fullmatch(key)
        ):
            self._next_record()
        is_line = first and ends_line(text, value.after)
        is_code = token["key"] and (not is_line or "=" in token[0])
        tie = Tie.ASSIGNED if is_code else Tie.VERBATIM
        self._current.keys.add(key)
        self._current.fields.append((key, value, tie))
        self._label = ""
        change = pattern(r"[ ]->[ ]").match(text, value.after)
        if change and (new := read_value(text, change.end())):
            self._current.fields.append((key, new, tie))
        return max(value.after, position)

    def _enter(self, label: str, indent: int | None) -> None:
        self._current = _Record(label, self._current, indent)
        self._records.append(self._current)
        self._label = ""

    def _next_record(self) -> None:
        last = self._current
        self._current = _Record(last.label, last.parent, last.indent)
        self._records.append(self._current)

    def _indent(self, indent: int) -> None:
        while self._current.parent and (self._current.indent or 0) > indent:
            self._current = self._current.parent
        # Only a key without a value opens a level. Other indentation continues a command or a tag.
        if self._label and self._current.indent is not None and indent > self._current.indent:
            self._enter(self._label, indent)

    def _close(self) -> None:
        while self._current.parent:
            closed, self._current = self._current, self._current.parent
            if closed.indent is None:
                return
        self._next_record()  # Its opening lies before the stretch that is read.
