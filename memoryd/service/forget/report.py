"""Telling the user what a forget takes, and what it leaves."""

from collections.abc import Sequence
from itertools import chain, islice

from memoryd.distill.worklog import as_text
from memoryd.schemas.records import Kind, Memory, Ref, Turn
from memoryd.schemas.replies import Forgotten, Holder, MemoryView, TurnView
from memoryd.schemas.requests import Forget
from memoryd.service.forget.deleting import heirs, survivors
from memoryd.service.grants import Grant
from memoryd.service.lookup import get_item
from memoryd.service.views import Views
from memoryd.store.tables import Tables
from memoryd.store.tables.forgetting import PAGE, Deletion
from memoryd.text import masking

IDS_SHOWN = 20
EXCERPT_CHARACTERS = 400
CHARACTERS_AROUND = 40


async def report(grant: Grant, tables: Tables, request: Forget, deletion: Deletion) -> Forgotten:
    refs = chain(
        (Ref("turn", n) for n in deletion.turns),
        (Ref("memory", n) for n in deletion.memories),
        (Ref("distillation", n) for n in deletion.distillations),
    )
    whole = not (request.id or request.text)
    stay = not (deletion.turns or request.text)
    sources = await tables.memories.sources(deletion.memories) if stay else []
    restored = [old.id for old, heir in await heirs(tables, deletion.memories) if heir is None]
    reply = Forgotten(
        dry_run=request.dry_run,
        sessions=sum(session.turns > 0 for session in deletion.sessions) if whole else 0,
        turns=len(deletion.turns),
        masked=len(deletion.masked),
        memories=len(deletion.memories),
        distillations=len(deletion.distillations),
        promoted=len(await survivors(tables, deletion.memories)),
        ids=[str(ref) for ref in islice(refs, IDS_SHOWN)],
        sources=_first_ids("turn", sources),
        restored=_first_ids("memory", restored),
        travels=bool(await tables.sync.files()),
    )
    if request.id:
        item = await get_item(grant, tables, request.id)
        text = item.text if isinstance(item, Turn | Memory) else as_text(item.lines)
        excerpt = text[:EXCERPT_CHARACTERS] if request.dry_run else None
        also_in = await _also_in(grant, tables, text, deletion)
        return reply.model_copy(update={"excerpt": excerpt, "also_in": also_in})
    if request.text:
        holders = await _holders(tables, request.text, deletion)
        warning = None
        if labels := await tables.forgetting.labels_holding(request.text):
            warning = f"Names and paths are kept, and these kinds hold it: {', '.join(labels)}."
        titles = await _titles(tables, request.text, deletion)
        return reply.model_copy(update={"holders": holders, "titles": titles, "warning": warning})
    return reply


def _first_ids(kind: Kind, ids: Sequence[int]) -> list[str]:
    return [str(Ref(kind, n)) for n in islice(dict.fromkeys(ids), IDS_SHOWN)]


async def _also_in(grant: Grant, tables: Tables, text: str, deletion: Deletion) -> list[str]:
    going: dict[Kind, list[int]] = {"memory": deletion.memories, "turn": deletion.turns}
    others = []
    for kind, ids in going.items():
        found = await tables.forgetting.holding(kind, text, grant.projects, IDS_SHOWN + len(ids))
        others += _first_ids(kind, [n for n in found if n not in ids])
    return others[:IDS_SHOWN]


async def _titles(tables: Tables, text: str, deletion: Deletion) -> list[str]:
    bans = [masking.ban(each) for each in masking.spellings(text)]
    titles = [session.title for session in await Views(tables).sessions(deletion.sessions)]
    return [masked for title in titles if (masked := masking.mask(title, bans)) != title]


async def _holders(tables: Tables, text: str, deletion: Deletion) -> list[Holder]:
    """The excerpts are masked, so that the reply does not hand the string on."""
    views, bans = Views(tables), [masking.ban(each) for each in masking.spellings(text)]
    holders = []
    for start in range(0, max(len(deletion.masked), len(deletion.memories)), PAGE):
        turns = await views.turns(await tables.turns.get(deletion.masked[start : start + PAGE]))
        memories = await tables.memories.get(deletion.memories[start : start + PAGE])
        shown: list[TurnView | MemoryView] = [*turns, *await views.memories(memories)]
        for view in shown:
            masked = masking.mask(view.text, bans)
            place = max(masked.find(masking.FORGOTTEN), 0)
            stop = place + len(masking.FORGOTTEN) + CHARACTERS_AROUND
            excerpt = " ".join(masked[max(place - CHARACTERS_AROUND, 0) : stop].split())
            holders.append(Holder(id=view.id, project=view.project, excerpt=excerpt))
    return sorted(holders, key=lambda holder: holder.id.startswith("m"))
