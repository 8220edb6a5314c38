"""Sessions written out as stored turns, for the code that reads them."""

from memoryd.schemas.records import Turn

MARCH_1 = 1_740_830_400.0


def user(text, **fields):
    return [{"role": "user", "form": "message", "text": text, **fields}]


def agent(text, **fields):
    return [{"role": "assistant", "form": "message", "text": text, **fields}]


def tool(name, call, output="ok", failed=False, **fields):
    shared = {"role": "tool", "tool": name, "call_id": call}
    return [
        {**shared, "form": "call", "text": call},
        {**shared, "form": "result", "text": output, "failed": failed, **fields},
    ]


def session(*steps, first=1, at=MARCH_1):
    rows = enumerate((row for step in steps for row in step), first)
    return [Turn(id=n, session_id=1, source_id=str(n), at=at + n, **row) for n, row in rows]
