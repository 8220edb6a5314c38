"""Whether a message gives a reason, and whether a later one takes that back. English only."""

from collections.abc import Iterable

from memoryd.reading.statements import read_statements
from memoryd.schemas.records import Ref, Turn
from memoryd.text.phrases import has_phrase
from memoryd.text.terms import query_terms

_REASONS = """because, since, cause, reason, due to, so that, turn out,
which is why, issue is, issue was, problem is, problem was, bug is, bug was, culprit"""
# These deny an explanation and nothing else, as "is wrong" or "did not work" would.
_DENIALS = """I was wrong, I was mistaken, theory was wrong, diagnosis was wrong, guess was wrong,
not the cause, not the root cause, not the problem, not the issue, not the reason, not the culprit,
red herring, nothing to do with, rule out, it is not the, it was not the"""
_WORDING = frozenset(query_terms(f"{_REASONS} {_DENIALS} actually earlier likely look seem"))
# A denial is of a theory if this share of its terms is what that blamed. One term can be chance.
_LEAST_BLAMED = 1 / 3


def explains(text: str) -> bool:
    """Whether the text gives a reason for something."""
    return has_phrase(text, _REASONS)


def retraction(
    theory: str, subject: frozenset[str], later: Iterable[Turn]
) -> tuple[Ref, str] | None:
    """The agent's first turn and statement that deny what `theory` blamed for the subject."""
    reasons = " ".join(each.text for each in read_statements(theory) if explains(each.text))
    blamed = set(query_terms(reasons)) - subject
    for turn in later:
        if turn.role != "assistant" or not has_phrase(turn.text, _DENIALS):
            continue
        for statement in read_statements(turn.text):
            terms = set(query_terms(statement.text)) - _WORDING
            is_about = terms and len(terms & blamed) / len(terms) >= _LEAST_BLAMED
            if is_about and has_phrase(statement.text, _DENIALS):
                return Ref("turn", turn.id), statement.text
    return None
