"""A script's steps, what each is for, and what it printed."""

import pytest

from memoryd.reading.outputs import commit_in, errors_in, installed_in, tally_in, warning_in
from memoryd.reading.paths import common_root
from memoryd.reading.shell import read_steps
from memoryd.schemas.records import Turn


@pytest.mark.parametrize(
    ("script", "steps"),
    [
        ("mvn test -s ci-settings.xml 2>&1 | tail -5", ["mvn test -s ci-settings.xml"]),
        ("make  lint && make test; echo done", ["make  lint", "make test", "echo done"]),
        ('git commit -m "a && b; c" # why', ['git commit -m "a && b; c"']),
        ("source .venv/bin/activate && pytest", ["source .venv/bin/activate && pytest"]),
        ("python <<EOF\nrm -rf data\nEOF", ["python <<EOF"]),
        ("cat > a << 'END'\n" + "rm -r x\n" * 999 + "END\npytest -q", ["cat", "pytest -q"]),
        ("sh <<A && make\nA b\nA\nsh <<B\nB\nls", ["sh <<A", "make", "sh <<B", "ls"]),
        ("make -j$(nproc) $(ls a; ls b)", ["make -j$(nproc) $(ls a; ls b)"]),
        ("yes | npm init | tail", ["yes | npm init"]),
        ("yes | | ;", []),
        ("", []),
    ],
)
def test_steps_are_letter_for_letter(script, steps):
    assert [step.text for step in read_steps(script)] == steps


def test_a_step_knows_its_folder_and_whether_it_decides():
    steps = read_steps("make a; cd web && make b && make c", "/srv/shop")

    assert [(step.folder, step.decides) for step in steps] == [
        ("/srv/shop", False),
        ("/srv/shop/web", True),
        ("/srv/shop/web", True),
    ]


@pytest.mark.parametrize(
    ("command", "purpose"),
    [
        ("corepack pnpm run test", "test"),
        ("node --run lint", "lint"),
        ("node --test", "test"),
        ("node --run deploy", None),
        ("CI=1 uv run python -m pytest -q", "test"),
        ("npm run test:unit", "test"),
        ("cargo clippy", "lint"),
        ("./gradlew clean build", "build"),
        ("docker compose up", "run"),
        ("pnpm install", "setup"),
        ("echo y | npm test", "test"),
        ("git log -3", "look"),
        ("pytest --help", "look"),
        ("dropdb shop_dev", None),
        ("make test deploy", None),
        ("npm run build:prod", None),
        ("npx -y jest", None),
        ("pytest $(cat list)", None),
    ],
)
def test_only_listed_jobs_have_a_purpose(command, purpose):
    assert read_steps(command)[0].job.purpose == purpose


def test_a_job_is_the_same_however_it_is_started():
    assert {step.job.name for step in read_steps("jest a; npx jest b; yarn run jest")} == {
        ("jest",)
    }


@pytest.mark.parametrize(
    ("output", "failed", "errors"),
    [
        ("Exit code 1\nKeyError: 'port' is unset", True, ["KeyError: 'port' is unset"]),
        ("fatal: bad object HEAD", False, ["fatal: bad object HEAD"]),
        ("ERROR expected by the test\n9 passed in 1s", False, []),
        ("collecting\n=== 12 deselected in 0.5s ===", True, ["=== 12 deselected in 0.5s ==="]),
        ("Exit code 2\nusage: shop [-h]", True, ["usage: shop [-h]"]),
        ("Exit code 1", True, []),
    ],
)
def test_errors_of_a_result(output, failed, errors):
    assert errors_in(Turn(1, 1, "1", "tool", "result", output, 0, failed=failed)) == errors


def test_what_a_passing_command_reports():
    warning = "db.c:4:1: warning: unused variable 'rows'"
    output = f"+ left-pad 1.3.0\n{warning}\n[main 1a2b3c4] Round totals\n7 passed in 2s"

    assert installed_in(output) == "+ left-pad 1.3.0"
    assert warning_in(output) == warning
    assert commit_in(output) == ("main", "1a2b3c4", "Round totals")
    assert tally_in(output) == "7 passed in 2s"


@pytest.mark.parametrize(
    ("folders", "root"),
    [
        (["/srv/shop/a", "/srv/shop/b"] * 5 + ["/etc", "web"], "/srv/shop"),
        (["C:\\code\\shop\\a", "C:\\code\\shop"], "C:/code/shop"),
        (["/srv/shop", "/srv/blog"], None),
        ([], None),
    ],
)
def test_the_root_holds_nearly_all_of_the_work(folders, root):
    assert common_root(folders) == root
