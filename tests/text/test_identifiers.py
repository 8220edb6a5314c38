import pytest

from memoryd.text.identifiers import find_identifiers


@pytest.mark.parametrize(
    "name",
    [
        "src/app/main.py",
        "/etc/hosts",
        "~/.config/tool",
        r"C:\Users\dev\notes.txt",
        ".gitignore",
        "@scope/package",
        "größe.txt",
        "v1.2.3",
        "3.11",
        "--dry-run",
        "-rf",
        "parse_header",
        "__init__",
        "HttpClient",
        "HTTPServer",
        "os.path.join",
        "TS2345",
        "ECONNREFUSED",
        "9fceb02",
        "123e4567-e89b-12d3-a456-426614174000",
        "https://example.com/a?b=1&c=2",
    ],
)
@pytest.mark.parametrize(
    "frame", ["Look at {}.", "(see `{}`)", 'It said "{}", twice', "请看{}文件"]
)
def test_a_name_is_found_verbatim(name, frame):
    assert find_identifiers(frame.format(name)) == [name]


def test_prose_holds_no_names():
    assert find_identifiers("Well-known words, e.g. this and/or That. It took 12 days... OK?") == []


def test_names_come_in_order_and_once():
    assert find_identifiers("b_b calls a_a, then b_b (main.py:12)") == ["b_b", "a_a", "main.py"]


def test_an_encoded_blob_is_no_name():
    assert find_identifiers("aGVsbG8" * 10_000) == []
