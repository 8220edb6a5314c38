"""Reading a stretch of a session's turns, in bounded memory."""

from memoryd.reading.exchanges import clipped
from memoryd.schemas.records import Session, Turn
from memoryd.workers.worker import Resources

WINDOW_TURNS = 2000
PAGE_TURNS = 200


async def read_window(resources: Resources, session: Session, after: int) -> list[Turn]:
    """The turns after one, read a page at a time so that only clipped outputs are held."""
    turns: list[Turn] = []
    while len(turns) < WINDOW_TURNS:
        page = await resources.store.read.turns.after(session.id, after, PAGE_TURNS)
        turns += await resources.cpu.map(clipped, page)
        if len(page) < PAGE_TURNS:
            break
        after = page[-1].id
    return turns
