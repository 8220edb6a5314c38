"""Lines from the arguments of calls: the agent's plan, its stated purposes, the values it set."""

import re
from collections.abc import Iterator, Sequence

from memoryd.distill.worklog.calls import read_call
from memoryd.distill.worklog.quoting import shorten
from memoryd.schemas.records import Line, Turn

PLAN_OPENING = "Left on the plan: "

_PLANS = re.compile(r"todo_?write|write_?todos|update_plan", re.IGNORECASE)
_STEP = re.compile(r"^(content|step|description|status): (.+)", re.MULTILINE)
_PURPOSE = re.compile(r"^(?:justification|explanation|instruction): (.{20,})", re.MULTILINE)
_CONSTANT = re.compile(
    r"^(?:new\w+: |content: |\+)?((?:export |pub )?(?:const |static )?"
    r"[A-Z][A-Z\d_]{2,40} = (?:\d[\w.]{0,20}|'[^'\n]{1,60}'|\"[^\"\n]{1,60}\"));?$",
    re.MULTILINE,
)
_OLD_TEXT = re.compile(
    r"^old_?(?:string|text): .*?(?=^new_?(?:string|text): |\Z)", re.M | re.S | re.I
)
_READ_CHARS = 16_000


def is_plan(turn: Turn) -> bool:
    return turn.form == "call" and bool(_PLANS.fullmatch(turn.tool or ""))


def intent_lines(turns: Sequence[Turn]) -> Iterator[Line]:
    failed = {turn.call_id for turn in turns if turn.failed}
    for turn in turns:
        if turn.form == "call" and turn.call_id not in failed:
            yield from _edit_details(turn)
    plan = next(filter(is_plan, reversed(turns)), None)
    if plan and (steps := _unfinished(plan.text)):
        yield Line("open", PLAN_OPENING + shorten("; ".join(steps), 400), plan.at, 0.6, (plan.id,))


def _edit_details(call: Turn) -> Iterator[Line]:
    if not (files := read_call(call, call.tool).edits):
        return
    where = ", ".join(file.rpartition("/")[2] for file in files[:3])
    if purpose := _PURPOSE.search(call.text[-1000:]):
        yield Line("changed", f"{where}: {shorten(purpose[1], 200)}", call.at, 0.3, (call.id,))
    text = call.text[:_READ_CHARS]
    values = _CONSTANT.findall(_OLD_TEXT.sub("", text)) if " = " in text else []
    if values := [value for value in values if text.count(value) == 1][:4]:
        settings = ", ".join(f"`{value}`" for value in values)
        yield Line("changed", f"{where}: set {settings}", call.at, 0.36, (call.id,))


def _unfinished(plan: str) -> list[str]:
    fields = _STEP.findall(plan)
    steps = [value for name, value in fields if name != "status"]
    states = [value for name, value in fields if name == "status"]
    pairs = zip(steps, states, strict=False)
    return [step.rstrip(".") for step, state in pairs if state in ("pending", "in_progress")]
