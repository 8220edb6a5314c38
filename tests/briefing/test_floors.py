"""Floors for the choice of quotations, on a small project that the model was not fitted on.

The sessions and their labels were written by a model. `training/evaluate.py` has the real measure.
"""

from statistics import mean

from tests.support.service import serve
from tests.support.sessions import agent, edit, run, say

SESSIONS = [
    (
        "The nightly ferry timetable import takes 40 minutes and sometimes times out."
        " Can you speed it up?",
        agent("Let me start by looking at how the importer reads the feed."),
        *run("cat importer/feed.py", "def load(): ..."),
        agent("I can see the structure now. Let me check the database layer next."),
        *edit("importer/feed.py"),
        *edit("importer/store.py"),
        *run("pytest -q", "48 passed in 3.1s"),
        agent(
            "The import now takes about 3 minutes. It was slow because `save_sailing` opened a"
            " transaction for every row, so `importer/store.py` now writes batches of 500 with"
            " `executemany`.\n\n**Benefits:**\n- Faster imports\n- Cleaner and more maintainable"
            " code\n- Better overall performance\n\nAll 48 tests pass. Let me know if you would"
            " like any other changes!"
        ),
    ),
    (
        "Sailings after midnight show up on the wrong day in the booking page",
        agent("I'll investigate this. It might be the browser cache, so let me check that first."),
        *run("grep -rn cache web/", "web/app.js:4: cache"),
        *edit("web/dates.js"),
        agent("Great, that is updated. Now let me run the tests."),
        *run("npm test", "Tests: 12 passed, 12 total"),
        agent(
            "Fixed. The operator's feed gives times such as 25:10 for sailings after midnight, and"
            " `parseDeparture` in `web/dates.js` wrapped them to 01:10 of the same day. It now adds"
            " a day for hours of 24 and over.\n\nThe PDF timetable has its own parser and still has"
            " this bug. Would you like me to explain anything in more detail?"
        ),
        "thanks, looks good",
        agent("You're welcome! Happy to help with anything else."),
    ),
    (
        "We need to send an SMS when a sailing is cancelled."
        " Use the provider we already pay for, not Twilio.",
        agent("Let me look for the existing provider in the settings."),
        *edit("notify/sms.py"),
        *edit("notify/queue.py"),
        *run("pytest -q", "53 passed in 3.4s"),
        agent(
            "## Summary\n\nCancelled sailings now send an SMS through MessageBird, from"
            " `notify/sms.py`.\n\n- Messages are queued in the `outbox` table rather than sent"
            " inline, because the provider allows only 5 requests a second\n- Added type hints"
            " throughout\n\nI could not test against the real service: `MESSAGEBIRD_KEY` is not"
            " set in staging.\n\nThe code is ready for review."
        ),
    ),
]
NEEDED = ["batches of 500", "transaction for every row", "25:10", "adds a day", "PDF timetable"]
NEEDED += ["MessageBird", "5 requests a second", "MESSAGEBIRD_KEY", "not Twilio"]
IDLE = ["Let me start", "see the structure", "maintainable", "Let me know", "browser cache"]
IDLE += ["Now let me run", "explain anything", "You're welcome", "looks good", "ready for review"]


async def test_a_small_room_holds_most_of_what_is_needed_and_little_that_is_idle(tmp_path):
    async with serve(tmp_path) as memoryd:
        for number, turns in enumerate(SESSIONS):
            await say(memoryd, f"s{number}", *turns)
        context = await memoryd.context(budget=450)
    assert mean(text in context for text in NEEDED) >= 0.85, context
    assert mean(text in context for text in IDLE) <= 0.2, context
