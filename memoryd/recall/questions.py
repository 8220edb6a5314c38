"""Reading what a query or a prompt asks for. English only.

Its topic is found by comparing it with examples, by the embedding model, so the wording is free.
"""

import asyncio
import re
from contextlib import suppress
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from memoryd.models.base import Vector
from memoryd.models.embedder import Embedder
from memoryd.schemas.errors import ModelUnavailableError
from memoryd.text.periods import without_dates
from memoryd.text.phrases import has_phrase
from memoryd.text.terms import STOP_WORDS, index_terms, query_terms

# After the first four come the purposes of commands, and `command` for any.
Topic = Literal[
    "recap", "open", "trap", "decision", "test", "lint", "build", "run", "setup", "command"
]
Sought = Literal["fix", "cause", "reason", "answer"]

# Each is split at its question marks. None holds the look-alikes that ordinary search answers.
_EXAMPLES: dict[Topic | None, str] = {
    "recap": """
        what did we do last time? where did we leave off? where were we? what did we do?
        what happened in the previous session? what was I working on most recently? catch me up?
        summarize the latest session? recap of our recent work? what got done lately?
        bring me up to speed on this project? remind me what we accomplished earlier?
        what changed recently? what have we been up to? what did you finish? progress so far?
        where do things stand? what is the current status? what did we cover in our last chat?
        what was shipped this week? give me an overview of the past few days?
    """,
    "open": """
        what is left to do? what should I pick up next? is anything still unfinished?
        what remains open? what are the next steps? outstanding tasks and todos?
        any loose ends? what did I leave undone? what work is pending or incomplete?
    """,
    "trap": """
        any gotchas in this project? what should I watch out for? known pitfalls and traps?
        what problems have we run into before? what tends to go wrong here? known issues or quirks?
        anything to be careful about in this repo? what keeps breaking?
    """,
    "decision": """
        what decisions have we made? what did we decide? which design choices were settled?
        key architectural decisions so far?
    """,
    "test": """
        how do I run the tests? what is the test command? how is this project tested?
        which command executes the unit test suite? how to run the specs? running tests?
        how do I verify that my changes pass? how to test? what do I type to run the suite?
    """,
    "lint": """
        how do I run the linter? what is the lint command? how do I format the code?
        how do I run the type checker? command for typecheck, formatter and style checks?
    """,
    "build": "how do I build the project? what is the build command? how do I compile it?",
    "run": """
        how do I start the dev server? how do I run the app locally? command to launch it?
        how do I spin up the application for development? how do I get the site running?
    """,
    "setup": """
        how do I install the dependencies? how do I set up the project environment?
        what is the install command?
    """,
    None: """
        why did the tests fail? which tests did we add? what does this test check?
        how many tests passed? how did we fix the failing test? why did the build break?
        what was the build error? what was the lint error? why did the server crash?
        which port does the server use? which dependency did we add? how do I deploy?
        what did the user ask for? how does this function work? what time is it?
        when was the last login? how long is the session timeout? what does this command do?
        how do I write a new test case? where is the file? what was the fix?
        how does the build work?
        why did we choose it?
    """,
}
_TOPICS = [topic for topic, text in _EXAMPLES.items() for _ in range(text.count("?"))]
_QUESTIONS = [q.strip() + "?" for text in _EXAMPLES.values() for q in text.split("?")[:-1]]
# Words with which people ask about work, whatever its subject.
_WORDING = """
achieve around before call caveat complete conversation earlier end exactly execute full give
invoke kick know later like long memory over past proper properly quick recent refresh remember
repository state summary tackle tell usually use way whole
"""
_TOPIC_TERMS = {t: {*query_terms(_WORDING + text)} for t, text in _EXAMPLES.items() if t}
_VOCABULARY = frozenset[str]().union(*_TOPIC_TERMS.values())
# What people say to an agent to keep it going, in any project.
_ROUTINE_WORDS = """
add agree ahead all anything apply back better build carry change check clean code commit continue
cool correct done else error everything explain fail file fine finish first fix go good got great
hello help hey hi issue keep last let lgtm lint look make merge more much need next nice no nope not
now ok okay one out perfect plan please problem proceed push redo rest resume retry revert review
right run see show something sound start step still stop sure test thank thing think try undo up
update wait want work wrong yeah yep yes
"""
_FILLER = frozenset(query_terms(" ".join(STOP_WORDS)))
_ROUTINE = _FILLER | frozenset(query_terms(_ROUTINE_WORDS))
_ANY_EVENT = _ROUTINE | frozenset(query_terms("happen discuss talk decide say said"))

# Lists of phrases, for `has_phrase`. Their words are no part of a subject.
_FIX = """fix, solve, resolve, solution, resolution, workaround, work around, cure, remedy, repair,
sort out, deal with, dealt with, get past, got past, get around, got around, rid of, go away,
went away, finally, eventually, in the end, what worked"""
_CAUSE = "cause, root cause, culprit, go wrong, went wrong"
_FAILURE = "fail, failure, break, broke, broken, crash, error, bug, warning"
_CHOICE = "choose, chose, pick, go with, went with, reason, really"
_HOW = "how to, how do, how can, how should, how is, how are, command"
_PHRASING = frozenset(query_terms(f"{_FIX} {_CAUSE} {_CHOICE} bug failure warning made pass green"))

_AUXILIARY = r"(?:do|does|did|is|are|was|were|has|have|had)(?:n't)?"
# "Can you run the tests?" is an order for all its question mark, so modal verbs do not count.
_QUESTION = re.compile(
    rf"\b(?:why|how(?! about))\b|\b(?:what|which|when|where|who)(?:'s| {_AUXILIARY})\b"
    rf"|(?:^|[.,!?] )(?:what|which|when|where|who|{_AUXILIARY}(?! it\?| that\?))\b[^.!?]{{1,200}}\?"
)

_MOST_WORDS = 24
_NEAR = 0.45
# Enough for a query that has no subject, since nothing else could answer it.
_FAINT = 0.3
# This close, a word that no example has is more likely wording than a subject.
_SAME = 0.68
_LEAST_PULL = 0.13
_MOSTLY_KEPT = 0.55

# The examples, as each loaded model embeds them.
_vectors = WeakKeyDictionary[Embedder, Vector]()


class Question(NamedTuple):
    seeks: Sought | None
    """None for keywords, or an order."""
    subject: frozenset[str]
    topic: Topic | None = None
    """Set for a question about work that no passage resembles, such as "where were we?"."""
    narrowed_to: frozenset[str] = frozenset()
    """The terms that narrow the topic, as "e2e" does in "how do I run the e2e tests?"."""
    sure: bool = False
    """Whether the topic stands even if nothing has those terms."""

    @property
    def is_bare(self) -> bool:
        """Whether it names its topic and nothing else, so that search can match only by chance."""
        return self.topic in _TOPIC_TERMS and self.subject <= _TOPIC_TERMS[self.topic]


async def read_question(query: str, vector: Vector | None, embedder: Embedder | None) -> Question:
    named = subject_of(query)
    # In "how did we fix the build?", the everyday word is all the subject that there is.
    subject = named - _PHRASING or frozenset(query_terms(query)) & {"build", "test", "lint"}
    question = Question(_sought(query), subject)
    rest = named - _VOCABULARY
    # One word is a keyword, and many are about something in particular.
    if not 1 < len(query.split(maxsplit=_MOST_WORDS)) <= _MOST_WORDS:
        return question
    if embedder is not None and vector is not None:
        with suppress(ModelUnavailableError):
            question = await _with_topic(question, query, rest, vector, embedder)
    if not question.topic and rest and has_phrase(query, _HOW):
        return question._replace(topic="command", narrowed_to=rest)
    return question


async def _with_topic(
    question: Question, query: str, rest: frozenset[str], vector: Vector, embedder: Embedder
) -> Question:
    """Give it the topic of the nearest example. `rest` are its terms that no example has."""
    if embedder not in _vectors:
        _vectors[embedder] = await asyncio.to_thread(embedder.embed, _QUESTIONS, query=True)
    closeness = _vectors[embedder] @ vector
    topic, nearest = _TOPICS[int(closeness.argmax())], float(closeness.max())
    if not topic or nearest < (_NEAR if rest else _FAINT):
        return question
    if rest:
        # A real subject pulls a query away from the examples, so it is far closer without it.
        # A way of speaking does not, such as "hanging" in "what's left hanging?".
        others = " ".join(word for word in query.split() if rest.isdisjoint(query_terms(word)))
        [without] = await asyncio.to_thread(embedder.embed, [others or "?"], query=True)
        pull = (_vectors[embedder] @ without).max() - nearest
        if pull < _LEAST_PULL and without @ vector >= _MOSTLY_KEPT:
            rest = frozenset()
    return question._replace(topic=topic, narrowed_to=rest, sure=not rest or nearest >= _SAME)


def is_routine(prompt: str) -> bool:
    """Whether the prompt names no subject and asks nothing, like "continue" or "run the tests"."""
    terms = {term for term in query_terms(prompt) if not term.startswith("_")}
    return terms <= _FILLER or (terms <= _ROUTINE and not asks(prompt))


def subject_of(query: str) -> frozenset[str]:
    """Return the terms that say what a query is about: not its time, nor everyday words."""
    terms = frozenset(query_terms(without_dates(query))) - _ANY_EVENT
    return frozenset(term for term in terms if not term.startswith("_"))


def share_of(subject: frozenset[str], text: str) -> float:
    """How much of the subject the text has, from 0 to 1."""
    return len(subject.intersection(index_terms(text))) / len(subject)


def _sought(query: str) -> Sought | None:
    why = has_phrase(query, "why, reason")
    got_working = has_phrase(query, "make, made, get, got") and has_phrase(query, "pass, green")
    if got_working or has_phrase(query, _FIX):
        return "fix"
    if has_phrase(query, _CAUSE) or (why and has_phrase(query, _FAILURE)):
        return "cause"
    return "reason" if why else "answer" if asks(query) else None


def asks(text: str) -> bool:
    """Whether the text has a question that wants an answer, and is no polite order."""
    return bool(_QUESTION.search(" ".join(text.lower().replace("’", "'").split())))
