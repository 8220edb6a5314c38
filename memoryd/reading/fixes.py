"""Finding each command that failed and later passed, with all that was done in between."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from memoryd.reading.exchanges import Action, Event, Message, Reading
from memoryd.reading.outputs import without_numbers
from memoryd.reading.shell import Step

# Past this many events, that a command passes says little about why it once failed.
_WITHIN = 40


@dataclass(frozen=True)
class Fix:
    """The last run of a job that had an error, and the next one, which did not have it."""

    first: Action
    """The first run that had this error. What was tried from there to `failure` did not help."""
    failure: Action
    retry: Action
    """It passed, or failed for another reason."""
    before: Step
    after: Step
    between: tuple[Event, ...]

    @property
    def edits(self) -> list[Action]:
        return [event for event in self.between if isinstance(event, Action) and event.is_edit]

    @property
    def messages(self) -> list[Message]:
        return [event for event in self.between if isinstance(event, Message)]

    @property
    def steps(self) -> list[tuple[Step, Action]]:
        """The commands that passed in between and did more than look, each with its run."""
        runs = [event for event in self.between if isinstance(event, Action) and event.passed]
        steps = [(step, run) for run in runs for step in run.call.steps]
        earlier = self.retry.call.steps[: self.retry.call.steps.index(self.after)]
        already = {step.words for step in self.failure.call.steps}
        steps += [(step, self.retry) for step in earlier if step.words not in already]
        return [(step, run) for step, run in steps if step.job.purpose != "look"]


class _Failing(NamedTuple):
    first: Action
    last: Action
    step: Step
    place: int


def find_fixes(reading: Reading) -> Iterator[Fix]:
    failing: dict[tuple[str, ...], _Failing] = {}
    for place, run in enumerate(reading.events):
        if not (isinstance(run, Action) and run.is_run):
            continue
        acting = [step for step in run.call.acting if step.job.name]
        # Of a script that failed, the step that is to blame is not known: it is taken as the last.
        for step in acting if run.passed else acting[-1:]:
            first = run
            retried = next((job for job, each in failing.items() if _retries(each.step, step)), ())
            if (known := failing.pop(retried, None)) and place - known.place <= _WITHIN:
                same_error = without_numbers(known.last.error) == without_numbers(run.error)
                if same_error and not run.passed:
                    first = known.first
                else:
                    between = tuple(reading.events[known.place + 1 : place])
                    yield Fix(known.first, known.last, run, known.step, step, between)
            if not run.passed:
                failing[step.job.name] = _Failing(first, run, step, place)


def _retries(before: Step, after: Step) -> bool:
    """Whether it is the same job, or the same command with another program to start it or none."""
    shorter, longer = sorted((before.words, after.words), key=len)
    return before.job.name == after.job.name or longer[-len(shorter) :] == shorter
