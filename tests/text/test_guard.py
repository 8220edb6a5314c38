import pytest

from memoryd.text.guard import differ_in_case, normalise, signature

SAME = [
    ("Run lint before pushing.", "run  lint\nbefore pushing"),
    ("Please restart the worker!", "Restart worker, thanks."),
    ("Squash commits, please.", "Squash commits"),
    ("We can’t ship; it's broken", "We cannot ship; it is broken"),
    ("- **Never** edit `dist/app.js`.", "NEVER edit dist/app.js"),
    ("## Use Postgres", "use postgres"),
    ("Use *pnpm* here", "Use pnpm here"),
    ("Use **`uv sync`** first", "Use uv sync first"),
    ("Run `make test` in a container.", "Run make test in the container"),
    ("Keep 3 replicas.", "keep 3 replicas"),
    ("The port is 8080!", "Port is 8080"),
    ("Cafe\u0301 orders", "Café orders"),
    ("Сборка падает ночью.", "сборка падает ночью"),
    ("先备份。", "先备份"),
    ("Steps:\r\n- build\r\n- ship", "Steps:\n* build\n* ship"),
]
DIFFERENT = [
    ("migration 0041 adds the index", "migration 0042 adds the index"),
    ("Fixed log rotation in the API", "Fixed the start script in the API"),
    ("A calls B", "B calls A"),
    ("It is safe", "It isn't safe"),
    ("It is broken", "It was broken"),
    ("Deploy on Friday.", "Deploy on Friday?"),
    ("No, retry it", "No retry it"),
    ("Do not ship. On Friday test", "Do not ship on Friday. Test"),
    ("Limit 10 Mb", "Limit 10 MB"),
    ("Limit 10 Mb", "Limit 10 mb"),
    ("Offset -5", "Offset 5"),
    ("Rate 1.5", "Rate 1,5"),
    ("Area 10²", "Area 102"),
    ("x != y", "x = y"),
    ("x * y * z", "x y z"),
    ("a > b", "> b"),
    ("Run ls -a", "Run ls -A"),
    ("Run git add .", "Run git add"),
    ("Run cd ..", "Run cd ."),
    ("Type :q!", "Type :q"),
    ("Call `save!`", "Call `save`"),
    ("Call user.save!", "Call user.save"),
    ("Set DEBUG", "Set debug"),
    ("Call getUser", "Call getuser"),
    ("Edit src/App.js", "Edit src/app.js"),
    ("Import `User`", "Import `user`"),
    ('Print "the end"', 'Print "end"'),
    ("Rename User to user", "Rename user to User"),
    ("Define __init__", "Define init"),
    ("Ignore *.log", "Ignore .log"),
    ("Ignore `*test*`", "Ignore `test`"),
    ("Use ~~yarn~~", "Use yarn"),
    ("Plan A failed", "Plan failed"),
    ("Copy a to b", "Copy to b"),
    ("A few tests pass", "Few tests pass"),
    ("Use the is operator", "Use the operator"),
    ("Only that user may log in", "Only a user may log in"),
    ("Tests ✅", "Tests ❌"),
    ("if x:\n  a()\n  b()", "if x:\n  a()\nb()"),
    ("```\nif x:\n  a()\n  b()\n```", "```\nif x:\n  a()\nb()\n```"),
    ("- import os\n+ import re", "+ import os\n- import re"),
    ("部署之前运行", "部署之后运行"),
    ("काम करो", "कम करो"),
    ("in Maßen", "in Massen"),
    ("the", "please"),
    ("Same start. " * 2000 + "Use blue.", "Same start. " * 2000 + "Use green."),
]


@pytest.mark.parametrize(("first", "second"), SAME)
def test_a_restatement_has_the_same_forms(first, second):
    assert normalise(first) == normalise(second)
    assert signature(first) == signature(second)


@pytest.mark.parametrize(("first", "second"), DIFFERENT, ids=lambda text: text[-30:])
def test_different_facts_share_neither_form(first, second):
    assert normalise(first) != normalise(second)
    assert signature(first) != signature(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The cache is shared by workers", "Cache shared by workers"),
        ("Check that the build passes", "Check the build passes"),
        ("Build, test, and ship", "Build, test and ship"),
    ],
)
def test_filler_words_are_left_to_the_vector(first, second):
    assert normalise(first) != normalise(second)
    assert signature(first) == signature(second)


@pytest.mark.parametrize(
    "text",
    [
        "The table is named §",
        "Import § from the models, please.",
        "Check that § is migrated",
        "§ is the table for accounts",
        "§ table holds the accounts",
        "§ was the name that we chose",
        "Tables:\n- §\n- orders",
        "Таблица называется §",
    ],
)
def test_a_name_keeps_its_case(text):
    assert differ_in_case(text.replace("§", "Users"), text.replace("§", "users"))
    assert not differ_in_case(text.replace("§", "Users"), text.replace("§", "Users") + ".")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Run lint. Then push.", "run lint. then push"),
        ("The table is named Users", "table is named Users"),
        ("Please restart the worker", "Restart the worker"),
        ("Do NOT edit the lock file", "do not edit the lock file"),
        ("RUN THE LINTER BEFORE PUSHING", "Run the linter before pushing"),
    ],
)
def test_a_capital_that_the_sentence_explains_is_forgiven(first, second):
    assert normalise(first) == normalise(second)
    assert not differ_in_case(first, second)
