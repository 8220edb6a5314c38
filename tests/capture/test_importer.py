import json
import tracemalloc
from pathlib import Path

import pytest

from memoryd.capture.finding import find_files
from memoryd.capture.importer import import_files
from memoryd.capture.transcripts import read_transcript
from memoryd.schemas.errors import MemorydError, StoreError
from memoryd.schemas.replies import TurnsAdded
from memoryd.schemas.settings import MIB, Limits

ROOT = Path(__file__).parents[2]
REAL = ROOT.parent / "shared/data/transcripts"


class Receiver:
    """Stands where the service would, and knows a turn by its agent, session and id."""

    def __init__(self):
        self.turns = {}
        self.requests = []

    async def send(self, request):
        self.requests.append(request)
        before = len(self.turns)
        turns = [turn for turn in request.turns if turn.text]
        for turn in turns:
            self.turns.setdefault((turn.agent, turn.session, turn.source_id), turn)
        stored = len(self.turns) - before
        return TurnsAdded(stored=stored, skipped=len(turns) - stored)

    async def load(self, *paths, limits=None, **options):
        return await import_files(
            find_files(paths), self.send, limits=limits or Limits(), **options
        )

    def texts(self):
        return [turn.text for turn in self.turns.values()]


@pytest.fixture
def receiver():
    return Receiver()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.jsonl"


def line(number, text=None):
    turn = {"project": "p", "session": "s", "source_id": str(number), "role": "user"}
    return json.dumps({**turn, "text": text or f"turn {number}"}, ensure_ascii=False) + "\n"


async def test_a_grown_file_adds_only_its_finished_new_lines(receiver, path):
    whole = "".join(map(line, range(5)))
    counts = []
    for text in ("".join(map(line, range(3))), whole[:-20], whole[:-1], whole):
        path.write_text(text)
        report = await receiver.load(path)
        counts.append((report.stored, report.known, report.unreadable))
    assert counts == [(3, 0, []), (1, 3, []), (1, 4, []), (0, 5, [])]


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n \n"])
async def test_how_a_file_was_saved_changes_nothing(receiver, path, encoding, newline):
    text = line(1, "备份\u2028é 🙂") + line(2, "half X").replace("X", "\\ud83d")
    path.write_bytes(text.replace("\n", newline).encode(encoding))
    assert (await receiver.load(path)).unreadable == []
    assert receiver.texts() == ["备份\u2028é 🙂", "half \ufffd"]


async def test_zeros_that_a_crash_left_at_the_start_are_passed_over(receiver, path):
    path.write_bytes(bytes(512) + line(1, "kept").encode())
    assert (await receiver.load(path)).unreadable == []
    assert receiver.texts() == ["kept"]


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ('{"role": "us\n', "not valid JSON"),
        ("7\n", "not a JSON object"),
        ('{"a":' * 201 + "1" + "}" * 201 + "\n", "limits.json_depth"),
        (line(9, "é" * 1100), "limits.line_bytes"),
        (line(9).replace("user", "robot"), "not a valid turn: role"),
    ],
    ids=["broken", "number", "deep", "long", "invalid"],
)
async def test_a_bad_line_is_named_and_the_rest_goes_in(receiver, path, bad, reason, first):
    path.write_text((bad + line(1) if first else line(1) + bad) + line(2), "utf-8")
    report = await receiver.load(path, limits=Limits(line_bytes=2000))
    [fault] = report.unreadable
    assert (fault.file, fault.line) == (str(path), 1 if first else 2)
    assert reason in fault.reason
    assert receiver.texts() == ["turn 1", "turn 2"]


def test_an_oversize_line_is_never_held(path):
    path.write_text(line(1, "x" * 20 * MIB) + line(2))
    tracemalloc.start()
    try:
        fault, turn = read_transcript(path, limits=Limits(line_bytes=1000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (fault.line, turn.text) == (1, "turn 2")
    assert peak < 5 * MIB


async def test_every_file_is_accounted_for(receiver, tmp_path):
    files = {"a.jsonl": line(1), "b.meta.json": "{", "c.json": "{}", "d.jsonl": '{"level": 1}\n'}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    seen = []
    report = await receiver.load(
        tmp_path, tmp_path / "a.jsonl", project="other", dry_run=True, on_progress=seen.append
    )
    assert [file.name for file in seen] == list(files)
    assert [Path(file).name for file in report.skipped_files] == ["b.meta.json", "c.json"]
    assert [Path(fault.file).name for fault in report.unreadable] == ["d.jsonl"]
    [request] = receiver.requests
    assert (report.files, request.dry_run, request.turns[0].project) == (4, True, "other")


def test_a_missing_path_is_named(path):
    with pytest.raises(MemorydError, match=r"t\.jsonl: no such file"):
        find_files([path])


async def test_batches_are_bounded_and_in_order(receiver, path):
    path.write_text("".join(line(n, "x" * (MIB + 1) if n > 600 else None) for n in range(603)))
    await receiver.load(path)
    assert [len(request.turns) for request in receiver.requests] == [500, 102, 1]
    assert [turn.source_id for turn in receiver.turns.values()] == list(map(str, range(603)))


async def test_a_turn_that_no_request_could_hold_is_reported(receiver, path):
    path.write_text(line(1, "x" * 2000) + line(2))
    [fault] = (await receiver.load(path, limits=Limits(request_bytes=1500))).unreadable
    assert "limits.request_bytes" in fault.reason
    assert receiver.texts() == ["turn 2"]


async def test_a_failure_to_store_ends_the_import(path):
    async def send(request):
        raise StoreError("the disk is full")

    path.write_text(line(1))
    with pytest.raises(StoreError):
        await import_files([path], send, limits=Limits())


async def test_the_example_holds_its_answer(receiver):
    assert (await receiver.load(ROOT / "examples/submodule.jsonl")).unreadable == []
    [failure] = [turn for turn in receiver.turns.values() if turn.failed]
    assert "Permission denied (publickey)" in failure.text
    assert failure.project.name == "shop"


@pytest.mark.skipif(not REAL.is_dir(), reason="the real transcripts are not beside the checkout")
async def test_real_transcripts_are_read_whole(receiver):
    report = await receiver.load(REAL)
    assert (report.unreadable, report.known) == ([], 0)
    turns = receiver.turns.values()
    assert {turn.agent for turn in turns} == {"claude-code", "codex", "pi", "opencode", "gemini"}
    assert all(turn.at and (turn.role != "tool" or turn.tool) for turn in turns)
    marks = ("<", "Warmup", "Caveat:", "[Request", "# Context", "This session is being")
    assert [t.text for t in turns if t.role == "user" and t.text.startswith(marks)] == []
