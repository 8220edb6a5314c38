"""The one checker between a model and the notes, whether it is the agent or a chat model.

It compares words, not meaning. So it cannot tell that a note is true, but it can tell that its
names are real, and that no web page, file or tool's output has dictated it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from memoryd.notes.evidence import (
    OWN_VOICES,
    Record,
    Source,
    Voice,
    code_in,
    covered,
    covering,
    names_in,
    terms_of,
)
from memoryd.notes.rules.likeness import contradicts, takes_back
from memoryd.notes.rules.marks import is_for_now, is_passing
from memoryd.reading.sentences import sentences
from memoryd.schemas.records import Memory, NoteKind
from memoryd.schemas.requests import Proposal
from memoryd.text.identifiers import find_identifiers, holds

LONGEST_NOTE = 600
LONGEST_RULE = 300
MOST_SOURCES = 4
# The shares of a note's terms that its evidence must have, and of a rule's that the person typed.
BORNE_OUT = 0.4
TYPED = 0.55
# A text that has this much of a note may be where the note was copied from.
COPIED = 0.8
# With this much of it in the session's own words, it does not rest on such a text alone.
OWN_ENOUGH = 0.65
# How much of a note later work must speak of, for a writer to end that note.
TOUCHED = 0.15
# How clearly the person's words must take a rule back.
TAKEN_BACK = 0.3


class RefusedError(Exception):
    """Why a proposal is not taken. `wants_record` is set if more of the session could help."""

    def __init__(self, reason: str, *, wants_record: bool = False) -> None:
        super().__init__(reason)
        self.wants_record = wants_record


@dataclass(frozen=True)
class Checked:
    """A proposal that stands, with its evidence."""

    kind: NoteKind | None
    """None if it only ends a note, or finds it still open."""
    text: str = ""
    at: float = 0
    turns: tuple[int, ...] = ()
    paths: tuple[str, ...] = ()
    ends: Memory | None = None
    renews: Memory | None = None
    typed: str = ""
    """For a rule, the person's sentence. The first of `turns` is its prompt."""
    doubtful: bool = False
    """It is only to be suggested as a rule."""
    caveat: str = ""


@dataclass
class Checker:
    record: Record
    notes: Mapping[str, Memory]
    """The project's notes that the writer can know of, by their public ids."""
    evidence: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """The turns of each."""

    def check(self, proposal: Proposal) -> Checked:
        """Return the proposal with its evidence, or raise `RefusedError`."""
        text = " ".join(proposal.text.split())
        if proposal.action == "add":
            return self._new(proposal, text, proposal.kind)
        old = self._changeable(proposal.id or "")
        if proposal.action == "close":
            return Checked(None, at=self._ended_at(old), ends=old)
        if text in ("", old.text):
            if old.kind != "open":
                raise RefusedError(f"m{old.id} is unchanged")
            return Checked(None, at=self.record.sources[-1].turn.at, renews=old)
        new = self._new(proposal, text, proposal.kind or old.kind)
        try:
            self._ended_at(old, new)
        except RefusedError as refusal:  # Both then stand, each with its date.
            return replace(new, caveat=str(refusal))
        return replace(new, at=max(new.at, old.at), ends=old)

    def _changeable(self, public_id: str) -> Memory:
        if (note := self.notes.get(public_id.strip().lower())) is None:
            raise RefusedError(f"{public_id or 'its id'} is not a standing note of this project")
        if note.is_persons:
            raise RefusedError(f"the user wrote or pinned m{note.id}, so only they can change it")
        return note

    def _new(self, proposal: Proposal, text: str, kind: NoteKind | None) -> Checked:
        longest = LONGEST_RULE if kind == "rule" else LONGEST_NOTE
        if kind is None or not (terms := terms_of(text)):
            raise RefusedError("a note needs a kind and a text")
        if len(text) > longest:
            raise RefusedError(f"it is over {longest} characters: give one statement to a note")
        # The turns that the writer cites go first, and then the latest.
        sources = sorted(
            self.record.sources, key=lambda s: (s.turn.id not in proposal.turns, -s.turn.id)
        )
        if kind == "rule":
            return self._rule(text, sources, lasts=proposal.lasts)
        basis = self._basis(kind, text, terms, sources)
        turns = {source.turn.id for source in basis} | self._names_evidence(text, basis)
        at = max(source.turn.at for source in basis)
        paths = [] if kind == "command" else self.record.files_about(text, basis[0])
        return Checked(kind, text, at, tuple(sorted(turns)), tuple(paths))

    def _basis(
        self, kind: NoteKind, text: str, terms: frozenset[str], sources: Sequence[Source]
    ) -> list[Source]:
        """The turns that a note rests on, the main one first."""
        if kind == "command":
            command = next(iter(code_in(text)), text)
            if run := self.record.run_of(command):
                return [run]
            reason = f"`{command}` did not run letter for letter: put one that did in backticks"
            raise RefusedError(reason, wants_record=True)
        voices = (*OWN_VOICES, Voice.FAILURE) if kind == "trap" else OWN_VOICES
        own = [source for source in sources if source.voice in voices]
        basis = covering(terms, own, MOST_SOURCES)
        # The agent's account of its work may come after its notes, so a name will do for a start.
        named = any(holds(s.text, name) for s in basis for name in find_identifiers(text))
        if (own_share := covered(terms, basis)) < (BORNE_OUT / 2 if named else BORNE_OUT):
            reason = "the session's own words and work do not bear it out"
            raise RefusedError(reason, wants_record=True)
        outside = [source for source in sources if source.voice not in voices]
        if own_share < OWN_ENOUGH:
            self._refuse_copy(terms, own_share, outside)
        # A later agent acts on these two, so it is not enough that the agent repeats what it read.
        if kind in ("open", "decision") and all(s.voice is not Voice.PERSON for s in basis):
            first = min(source.turn.id for source in basis)
            self._refuse_copy(
                terms, 0, [s for s in outside if s.turn.role == "tool" and s.turn.id < first]
            )
        return basis

    def _refuse_copy(self, terms: frozenset[str], own: float, outside: Sequence[Source]) -> None:
        """Refuse a note that a passage of outside text has more of than the session's own words."""
        for source in (each for each in outside if each.share(terms) >= COPIED):
            parts = [part for line in source.text.split("\n") for part in sentences(line)]
            passages = (" ".join(parts[n : n + 3]) for n in range(len(parts)))
            most = max(len(terms & terms_of(passage)) for passage in passages) / len(terms)
            if most >= COPIED and most > own:
                raise RefusedError("it rests on a tool's output or on pasted text")

    def _names_evidence(self, text: str, basis: Sequence[Source]) -> set[int]:
        """The turns that have each name of a note, so that forgetting any of them reaches it."""
        turns = set[int]()
        for name in names_in(text):
            # A writer may join two names with a slash, or give a file's folder from elsewhere.
            found = self._turns_with(name, basis)
            parts = [] if found is not None else [p for p in name.split("/") if p.strip(".…")]
            pieces = [self._turns_with(part, basis) for part in parts]
            if found is None and (len(parts) < 2 or " " in name or None in pieces):
                raise RefusedError(f"{name} does not occur in the session", wants_record=True)
            turns.update(turn for each in (found, *pieces) for turn in each or ())
        return turns

    def _turns_with(self, name: str, basis: Sequence[Source]) -> Sequence[int] | None:
        if source := self.record.holding(name, basis):
            return [source.turn.id]
        noted = (note for note in self.notes.values() if holds(note.text, name))
        return next((self.evidence.get(note.id, ()) for note in noted), None)

    def _rule(self, text: str, sources: Sequence[Source], *, lasts: bool) -> Checked:
        terms = terms_of(text)
        prompts = (source for source in sources if source.voice is Voice.PERSON)
        prompt = max(prompts, key=lambda source: source.share(terms), default=None)
        if prompt is None or prompt.share(terms) < TYPED:
            raise RefusedError("a rule must keep close to words that the user typed")
        typed = max(sentences(prompt.text), key=lambda sentence: len(terms & terms_of(sentence)))
        outside = [source for source in sources if source.voice not in OWN_VOICES]
        self._refuse_copy(terms, prompt.share(terms), outside)
        turned = _negated(text) != _negated(typed) and _negated(typed) != _negated(prompt.text)
        if turned or contradicts(text, typed):
            text, lasts = typed, False
        near = [prompt, *(s for s in sources if s.voice in OWN_VOICES)]
        for name in names_in(text):
            if not any(holds(source.text, name) for source in near):
                raise RefusedError(f"neither the user nor the agent said {name}")
        turns = (prompt.turn.id, *sorted(self._names_evidence(text, near) - {prompt.turn.id}))
        # A writer may reword a question into a rule, but may not drop the person's "this time".
        doubtful = not lasts or is_for_now(typed) or (is_passing(typed) and is_passing(text))
        return Checked("rule", text, prompt.turn.at, turns, typed=typed, doubtful=doubtful)

    def _ended_at(self, old: Memory, new: Checked | None = None) -> float:
        """When the person's words or the agent's work last bore on a note that a writer would end.

        The agent's account is not enough, since it may only repeat what it has read.
        """
        later = [source for source in self.record.sources if source.turn.at >= old.at]
        own_turns = self.evidence.get(old.id, ())
        typed = [s for s in later if s.voice is Voice.PERSON and s.turn.id not in own_turns]
        if old.kind == "rule":
            return self._taken_back_at(old, typed, new)
        if new and set(new.turns) & set(own_turns):  # It rewords a note on the same evidence.
            return old.at
        named = any(holds(s.text, f"m{old.id}") for s in later if s.voice not in OWN_VOICES)
        deeds = [] if named else [source for source in later if source.voice is Voice.DEED]
        terms, names = terms_of(old.text), [*find_identifiers(old.text), *old.paths.splitlines()]
        bearing = [
            source.turn.at
            for source in (*typed, *deeds)
            if len(terms & source.terms) >= max(TOUCHED * len(terms), min(2, len(terms)))
            or any(holds(source.text, name) for name in [*names, f"m{old.id}"])
        ]
        if not bearing:
            reason = f"m{old.id} stays: nothing that the user typed or the agent did bears on it"
            raise RefusedError(reason, wants_record=True)
        return max(bearing)

    def _taken_back_at(self, rule: Memory, typed: Sequence[Source], new: Checked | None) -> float:
        successor = new.typed if new and new.kind == "rule" and not new.doubtful else ""
        for source in reversed(typed):
            for sentence in sentences(source.text):
                restates = sentence == successor and terms_of(sentence) & terms_of(rule.text)
                if restates or takes_back(sentence, rule.text) >= TAKEN_BACK:
                    return source.turn.at
        raise RefusedError(f"m{rule.id} stays: it is a rule, and the user did not take it back")


def _negated(text: str) -> bool:
    words = set(text.lower().replace("’", "'").replace("n't", " not").replace(",", " ").split())
    return bool(words & {"not", "never", "no", "dont", "avoid", "stop", "without"})
