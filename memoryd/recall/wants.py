"""Recognising the questions about work that no passage resembles, such as "where were we?".

A query is compared with examples by the embedding model, so the wording is free.
"""

import asyncio
import re
from contextlib import suppress
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from memoryd.models.base import Vector
from memoryd.models.embedder import Embedder
from memoryd.recall.questions import subject_of
from memoryd.schemas.errors import ModelUnavailableError
from memoryd.text.terms import query_terms

# After the first four come the purposes of commands, and `command` for any.
Topic = Literal[
    "recap", "left", "traps", "decisions", "test", "lint", "build", "run", "setup", "command"
]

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
    "left": """
        what is left to do? what should I pick up next? is anything still unfinished?
        what remains open? what are the next steps? outstanding tasks and todos?
        any loose ends? what did I leave undone?
        what work is pending or incomplete?
    """,
    "traps": """
        any gotchas in this project? what should I watch out for? known pitfalls and traps?
        what problems have we run into before? what tends to go wrong here? known issues or quirks?
        anything to be careful about in this repo? what keeps breaking?
    """,
    "decisions": """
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
_VOCABULARY = frozenset(
    query_terms(" ".join([_WORDING, *(text for topic, text in _EXAMPLES.items() if topic)]))
)
_ASKS_HOW = re.compile(r"\bhow (?:to|(?:do|can|should) (?:I|we|you)|is|are)\b|\bcommand\b", re.I)

_MOST_WORDS = 24
_NEAR = 0.45
# Enough for a query that has no subject, since nothing else could answer it.
_FAINT = 0.3
# This close, a word that no example has is more likely wording than a subject.
_SAME = 0.68
_LEAST_PULL = 0.13
_MOSTLY_KEPT = 0.55
_WORD = re.compile(r"\w+")

# The examples, as each loaded model embeds them.
_vectors = WeakKeyDictionary[Embedder, Vector]()


class Want(NamedTuple):
    topic: Topic
    subject: frozenset[str]
    """The query's terms that narrow the topic, as "e2e" does in "how do I run the e2e tests?"."""
    sure: bool
    """Whether the topic stands even if nothing matches the subject."""


async def find_want(query: str, vector: Vector | None, embedder: Embedder | None) -> Want | None:
    """Return what the query asks for, if it is any of these topics."""
    # One word is a keyword, and many are about something in particular.
    if not 1 < len(query.split(maxsplit=_MOST_WORDS)) <= _MOST_WORDS:
        return None
    closeness = await _closeness(query, vector, embedder)
    best = int(np.argmax(closeness))
    topic = _TOPICS[best] if closeness[best] >= _FAINT else None
    asks_how = _ASKS_HOW.search(query)
    if not (topic or asks_how):
        return None
    subject = subject_of(query) - _VOCABULARY
    if topic and (not subject or closeness[best] >= _NEAR):
        if subject and await _is_wording(subject, query, vector, embedder):
            subject = frozenset()
        return Want(topic, subject, not subject or closeness[best] >= _SAME)
    return Want("command", subject, False) if subject and asks_how else None


async def _is_wording(
    subject: frozenset[str], query: str, vector: Vector | None, embedder: Embedder | None
) -> bool:
    """Whether unknown words are only a way of speaking, as "hanging" is in "what's left hanging?".

    A real subject pulls a query away from the examples, so the query is far closer without it.
    """
    if embedder is None or vector is None or embedder not in _vectors:
        return False
    rest = " ".join(word for word in query.split() if subject.isdisjoint(query_terms(word)))
    try:
        [without] = await asyncio.to_thread(embedder.embed, [rest or "?"], query=True)
    except ModelUnavailableError:
        return False
    pull = (_vectors[embedder] @ without).max() - (_vectors[embedder] @ vector).max()
    return bool(pull < _LEAST_PULL and without @ vector >= _MOSTLY_KEPT)


async def _closeness(query: str, vector: Vector | None, embedder: Embedder | None) -> list[float]:
    """How like each example the query is: by meaning, or with no model by its words."""
    if embedder is not None and vector is not None:
        with suppress(ModelUnavailableError):
            if embedder not in _vectors:
                _vectors[embedder] = await asyncio.to_thread(embedder.embed, _QUESTIONS, query=True)
            return list((_vectors[embedder] @ vector).tolist())
    asked = set(_WORD.findall(query.lower()))
    examples = (set(_WORD.findall(question.lower())) for question in _QUESTIONS)
    return [len(asked & words) / len(asked | words) for words in examples]
