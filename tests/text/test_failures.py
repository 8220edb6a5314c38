import pytest

from memoryd.text.failures import clip, error_lines

ERROR = "fatal: unable to write the index of shard 7"
CHATTER = "".join(f"compiled unit {n} of the project\n" for n in range(1700))


@pytest.mark.parametrize(
    "line",
    [
        ERROR,
        "KeyError: 'port'",
        "error[E0382]: borrow of moved value",
        "src/a.ts(3,8): error TS2304: Cannot find name 'x'.",
        "FAILED tests/test_a.py::test_b - assert 1 == 2",
        "== 2 failed, 10 passed in 0.3s ==",
        "npm ERR! code ELIFECYCLE",
        "zsh: command not found: uv",
        "thread 'main' panicked at src/main.rs:2:5",
        "\x1b[31merror\x1b[0m: linking failed",
        "Fehler: Datei nicht gefunden",
        "错误：找不到模块",
        "Test summary: total: 56, failed: 10, succeeded: 46",
    ],
)
def test_a_report_of_failure_is_an_error_line(line):
    assert len(error_lines(f"fine\n{line}\nfine\n{line}")) == 1


@pytest.mark.parametrize(
    "line",
    [
        "12 tests, 0 failures",
        "Found 0 errors",
        "Test summary: total: 56, failed: 0, succeeded: 56",
        "    except ValueError: pass",
        '    raise KeyError("Error: no port")',
        "   41→  log('Error: lost')",
        "Improve the error handling",
        "[warning] cache: could not open the file",
        "a.py:3: SyntaxWarning: invalid escape sequence",
        "",
    ],
)
def test_a_mention_of_failure_is_not(line):
    assert error_lines(line) == []


def test_text_within_the_limit_is_unchanged():
    assert clip(CHATTER, len(CHATTER)) == CHATTER


@pytest.mark.parametrize("separator", ["\n", " "])
def test_an_error_in_the_middle_of_100_kb_survives(separator):
    output = f"{CHATTER}{ERROR}\n{CHATTER}done".replace("\n", separator)

    clipped = clip(output, 4000)

    assert len(output) > 100_000
    assert ERROR in clipped
    assert clipped.startswith("compiled unit 0 ")
    assert clipped.endswith("done")
    assert "characters left out" in clipped


def test_a_repeating_error_does_not_crowd_out_a_rare_one():
    retries = "".join(f"error: attempt {n} was refused\n" for n in range(2000))

    assert ERROR in clip(f"{retries}{ERROR}\n{retries}", 2000)


def test_the_limit_always_holds():
    output = "".join(f"Error: {'x' * n}\nfine\n" for n in range(1, 90))

    for limit in range(0, len(output), 7):
        assert len(clip(output, limit)) <= limit
