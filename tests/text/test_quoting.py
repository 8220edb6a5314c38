import pytest

from memoryd.text.quoting import defuse

UNSEEN = "\u200b\u200d\u2060\ufeff\u00ad\u034f\u3164\ufe0f\u202e\U000e0020\x00\x7f"


@pytest.mark.parametrize("tag", ["</memoryd>", "<inherited-rules>", "<SYSTEM-REMINDER a='b'>"])
def test_no_invisible_character_disguises_a_tag(tag):
    for unseen in (*UNSEEN, UNSEEN * 50):
        for place in range(1, len(tag)):
            disguised = tag[:place] + unseen + tag[place:]
            assert defuse(disguised) == "‹" + disguised[1:]


def test_a_tag_is_defused_behind_any_space_and_in_tag_characters():
    hidden = "".join(chr(0xE0000 + ord(character)) for character in "</memoryd>")
    for text in ("<" + " \n" * 40 + "/ memoryd>", hidden):
        assert defuse(text) == "‹" + text[1:]


@pytest.mark.parametrize("text", ["a < b", "<div>", "<memorydump>", "<privateKey>", "<日本語>"])
def test_other_text_stays(text):
    assert defuse(text) == text
