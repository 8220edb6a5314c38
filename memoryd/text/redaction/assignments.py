"""Pairing a name with the values that follow it, on its line or the next."""

from collections.abc import Iterator

from memoryd.text.redaction.layout import INDENT, MARGIN, NEXT_LINE, lead_of
from memoryd.text.redaction.literals import Pair, Tie, Value, ends_line, read_value
from memoryd.text.redaction.names import Meaning, Name
from memoryd.text.redaction.values import pattern

_GAP = r"[ \t]{0,80}+"
_TYPE = r"(?::[ ]?[\w&\[\]|?. ]{1,32}?|[ ]string|\[\w{0,32}\])(?=[ ]?=[ ])"
_SIGN = r":=|=>|\?=|\|\|=|<-|=(?![=~])|=(?=[=~]\S{11})|:-(?=\S)|:(?!:|//)"
_VERB = r"[ ](?:for|of|to|on)(?:[ ][\w@.'-]{1,40}){1,3}?(?:[ ]is|:)|[ ](?:is(?:[ ]now)?:?|to|was)"
# What comes between a name and its value. Lower-cased text is read.
_JOINT = rf"""(?x)(?P<closer>["'`]\]?|\*\*|[ ]?\])?(?:
    (?:{_TYPE}|[ ]is(?=:\r?\n))?{_GAP}(?P<sign>{_SIGN})(?:\*\*)?{_GAP}
  | (?P<option>[ ](?:--body|-b)[ =])
  | (?P<element>>(?:<!\[cdata\[)?)
  | (?P<argument>,[ ]?|\(|\)?[ ](?:\|\||\?\?|or|[=!]==?)[ ])(?=["']|\r?\n)
  | (?:{_VERB}|{_GAP}[|?](?=[ ]))?[ \t]{{1,80}}+(?=[a-z]{{0,40}}+[^\sa-z]|[a-z]{{12}})
    (?!-|[a-z]{{1,16}}=["'])
  | (?P<below>(?=\r?\n))
)"""
# What a value may be wrapped in: a list, parentheses, a block of YAML, or a type of string.
_OPENING = (
    rf"(?P<group>[(\[]|\[\]byte\(|[\w.:]{{0,24}}(?:Secret\w{{0,6}}|String|from|Some|of|sensitive)\()"
    rf"(?=[ ]?[brf]?[\"']|[ \t]*\r?\n)[ ]?|(?P<block>[>|][-+]?|<<[-~]?['\"]?[A-Z]+['\"]?|\\)"
    rf"(?={_GAP}\r?\n)"
)
# An expression whose last resort is a string.
_DEFAULT = (
    r"""(?:<%=[ ])?[\w.$:]{1,64}(?:\(["'][\w.-]{1,64}["'],[ ]?(?:default=)?"""
    r"""|(?:[(\[]["'][\w.-]{1,64}["'][)\]])?[ ](?:\|\||\?\?|\?:|or)[ ])(?=["'])"""
)
_SETTER = r"""\b(?:define|(?:set|put)_?(?:env\w*|var|property))\([ ]?["']$"""
_SCHEME = r"""(?i)["'`]?(?:basic|bearer|token|bot|apikey|api-key|key|ssws|oauth) +(?!["'])"""
_CHANGE = r"(?:(?<=\()[a-z ]{1,24}\))?[ ](?:->|=>|→)[ ]"  # A plan gives the old value and the new.
_NEXT_STRING = rf"""(?:,|[ ]?\+)?(?:{NEXT_LINE}|[ ]?)(?=[brf]?["'])"""
_NEXT_ITEM = rf"{_GAP}\r?\n{MARGIN}[ +]{{0,80}}-[ ]"
_NEXT_PIECE = rf"{NEXT_LINE}(?=[\w+/=-]{{16,}}+(?:\r?\n|$))"
_BELOW = rf"(?:\r?\n(?=\r?\n))?{NEXT_LINE}"
_CLOSES_ELEMENT = rf"(?:{NEXT_LINE})?</"
_STARTS_LINE = rf"""{MARGIN}(?P<indent>{INDENT})(?:(?:export|set|ENV|ARG)[ ])?["']?"""
# Most keys and tokens in code are followed by a small word or a call, and need no closer look.
_TOO_SHORT = r"""["'`]?[\w.]{1,7}+[\s,;)"'`]|[a-z.]{1,15}+[\s,;()]|[{}/]\s"""


def pairs(text: str, lowered: str, names: list[Name]) -> Iterator[Pair]:
    read_to = 0
    for name in names:
        if name.end < read_to or not (joint := pattern(_JOINT).match(lowered, name.end)):
            continue
        if joint["below"] is not None and not name.text.startswith("--"):
            continue
        if name.meaning == Meaning.PERHAPS and pattern(_TOO_SHORT).match(text, joint.end()):
            continue
        if joint["sign"]:
            tie = _tie_of_sign(text, name, text[name.end : joint.end()])
        elif joint["element"] or joint["option"] or (joint["argument"] and _is_set(lowered, name)):
            tie = Tie.VERBATIM
        elif joint["argument"] and _is_field_list(text, name, joint["argument"]):
            name, tie = name._replace(meaning=min(name.meaning, Meaning.KEY)), Tie.BESIDE
        else:
            is_flag = name.text.startswith("--") and joint[0] == " "
            tie = Tie.VERBATIM if is_flag else Tie.BESIDE
        alone = bool(joint["sign"]) and tie >= Tie.SETTING and _stands_alone(text, name)
        for value, firmness in _values(text, joint.end(), tie, alone=alone):
            if not joint["element"] or pattern(_CLOSES_ELEMENT).match(text, value.after):
                yield Pair(name.text, name.meaning, value, firmness)
            # A name may stand inside a value, but rereading all of a long one would be quadratic.
            read_to = value.after - 256


def _is_set(lowered: str, name: Name) -> bool:
    """Whether the name is the first argument of a call that gives it a value."""
    return bool(pattern(_SETTER).search(lowered, max(0, name.start - 32), name.start))


def _is_field_list(text: str, name: Name, separator: str) -> bool:
    """Whether the name is one of several fields, as in `["user", "password", "address2"]`."""
    is_word = name.text.islower() and name.text.isalpha()
    return is_word and separator.startswith(",") and text[name.start - 1] in "\"'"


def _stands_alone(text: str, name: Name) -> bool:
    return bool(pattern(_STARTS_LINE).fullmatch(lead_of(text, name.start)))


def _tie_of_sign(text: str, name: Name, joint: str) -> Tie:
    if joint == "=" and (name.text.isupper() or name.text.startswith("-")):
        return Tie.VERBATIM
    if name.meaning == Meaning.PERHAPS:
        return Tie.ASSIGNED
    lead = lead_of(text, name.start)
    if line := pattern(_STARTS_LINE).fullmatch(lead):
        # An indented `password=x` may be the last argument of a call.
        is_property = joint == "=" and not line["indent"]
        return Tie.VERBATIM if is_property else Tie.ASSIGNED if " =" in joint else Tie.SETTING
    in_connection_string = joint == "=" and pattern(r"\w=[^\s,()]+[ ;&]$|\w\?$").search(lead[-80:])
    return Tie.VERBATIM if in_connection_string else Tie.ASSIGNED


def _values(text: str, position: int, tie: Tie, *, alone: bool) -> Iterator[tuple[Value, Tie]]:
    """The value that begins at a position or below it, and any that continue it."""
    following = _CHANGE
    if default := pattern(_DEFAULT).match(text, position):
        position = default.end()
    elif opening := pattern(_OPENING).match(text, position):
        position = opening.end()
        following = _NEXT_STRING if opening["group"] else _NEXT_PIECE
        tie = min(tie, Tie.ASSIGNED) if opening["group"] else tie
        alone = alone and not opening["group"]
    if below := pattern(_BELOW).match(text, position):
        if following == _CHANGE:  # Nothing but the line's end says that the value is below.
            following = _NEXT_ITEM
            is_string = text.startswith(('"', "'"), below.end())
            tie, alone = min(tie, Tie.ASSIGNED if is_string else Tie.BESIDE), False
        position = below.end()
    elif scheme := pattern(_SCHEME).match(text, position):
        position, alone = scheme.end(), False
    while value := read_value(text, position, alone=alone):
        if below and not _is_whole_line(text, value):
            return
        yield value, Tie.ASSIGNED if tie == Tie.SETTING and not _is_last(text, value) else tie
        if not (more := pattern(following).match(text, value.after)):
            return
        position = more.end()


def _is_last(text: str, value: Value) -> bool:
    return value.quoted or ends_line(text, value.span[1])


def _is_whole_line(text: str, value: Value) -> bool:
    """Whether what was found below a name is a value, and not the next name or statement."""
    if value.quoted:
        return not pattern(r"[ ]?[:=]").match(text, value.after)
    return ends_line(text, value.span[1]) and not pattern(r"[A-Za-z_.]+=[^=]").match(value.text)
