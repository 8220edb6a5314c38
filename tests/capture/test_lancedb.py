import json
import time

import pytest

NOW = int(time.time() * 1000)


def row(number, text="", metadata=None, **fields):
    usual = {"category": "other", "scope": "project:shop", "timestamp": NOW}
    return usual | {"id": f"r{number}", "text": text, "metadata": metadata} | fields


def export(path, rows, encoding="utf-8"):
    document = {"version": "1.0", "exportedAt": "2026-01-01", "count": len(rows), "memories": rows}
    path.write_text(json.dumps(document, indent=2), encoding=encoding)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_old_combined_rows_feed_both_blocks(cli, tmp_path, encoding):
    combined = {
        "type": "memory-reflection",
        "sessionId": "a",
        "invariants": ["Keep answers short", "(none)"],
        "derived": ["Finish the refund form", "Renew the certificate"],
    }
    item = {"type": "memory-reflection-item", "sessionId": "a", "itemKind": "derived"}
    rows = [
        row(1, "a rendering of the lists", json.dumps(combined)),
        row(2, "Finish the refund form", item),
        row(3, "Renew the certificate", item | {"sessionId": "b", "resolvedAt": NOW + 1}),
        row(4, "bookkeeping", {"type": "memory-reflection-event"}),
        row(5, "Prefers dark themes", category="preference", scope="global"),
        row(6, None),
    ]
    file = export(tmp_path / "export.json", rows, encoding)
    report = json.loads(cli("import", file, "--json").stdout)
    assert report["memories"] == 3
    assert [fault["reason"][:11] for fault in report["unreadable"]] == ["row 6: text"]
    assert json.loads(cli("import", file, "--json").stdout)["memories"] == 0
    cli("wait")
    lines = cli("context", "--project", "shop").stdout.splitlines()[1:-1]
    assert [line.split(" (m")[0] for line in lines] == [
        *("<inherited-rules>", "- Keep answers short", "</inherited-rules>"),
        *("<derived-focus>", "- Finish the refund form", "</derived-focus>"),
        *("<key-memories>", "- Prefers dark themes", "</key-memories>"),
    ]


def test_an_export_that_may_be_cut_short_draws_a_warning(cli, tmp_path):
    file = export(tmp_path / "export.json", [row(n, f"Note {n}") for n in range(1000)])
    printed = cli("import", "--dry-run", file).stdout
    assert "exactly 1,000 rows" in printed
    assert "1,000 memories would be stored" in printed
