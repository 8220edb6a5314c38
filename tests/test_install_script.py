"""scripts/install, with stand-ins for Python and pip."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOOLS = ("cat", "cksum", "cp", "dirname", "grep", "head", "mkdir", "rm", "uname")
PYTHON = """#!/bin/sh
case "$1 $2" in
-c*) printf '{lacks}' ;;
--version*) echo 'Python {version}' ;;
"-m venv") mkdir -p .venv/bin && cp "$0" .venv/bin/python ;;
"-m pip") {pip} ;;
esac
"""
NO_WHEEL = "{ echo 'ERROR: No matching distribution found for onnxruntime'; exit 1; }"


@pytest.fixture
def install(tmp_path):
    for folder in ("scripts", "bin"):
        (tmp_path / folder).mkdir()
    for name in ("scripts/install", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path / name)
    for tool in TOOLS:
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))

    def run(pythons):
        for name, fields in pythons.items():
            defaults = {"lacks": "", "version": name.removeprefix("python"), "pip": "true"}
            (tmp_path / "bin" / name).write_text(PYTHON.format(**defaults | fields))
            (tmp_path / "bin" / name).chmod(0o755)
        done = subprocess.run(
            [tmp_path / "scripts/install"],
            env={"PATH": str(tmp_path / "bin")},
            capture_output=True,
            text=True,
        )
        assert (tmp_path / ".venv/installed").exists() == (done.returncode == 0)
        return done.returncode, done.stderr

    return run


def test_a_pin_with_no_wheel_gives_way(install):
    code, said = install({"python3": {"pip": f'case "$*" in *constraints*) {NO_WHEEL} ;; esac'}})

    assert code == 0
    assert "A pinned version has no wheel here" in said


def test_a_python_with_no_wheels_gives_way_to_an_earlier_one(install):
    code, said = install({"python3": {"version": "3.15", "pip": NO_WHEEL}, "python3.12": {}})

    assert code == 0
    assert "Making .venv with Python 3.12" in said


@pytest.mark.parametrize(
    ("python", "message"),
    [
        (
            {"pip": NO_WHEEL},
            "has no wheel for it.\n  No matching distribution found for onnxruntime",
        ),
        ({"lacks": "has SQLite 3.31.1"}, "python3 has SQLite 3.31.1"),
        ({"pip": f"echo 'WARNING: Retrying'; {NO_WHEEL}"}, "into .venv\nWARNING: Retrying"),
    ],
    ids=["no wheel", "old SQLite", "no network"],
)
def test_a_failure_names_its_cause(install, python, message):
    code, said = install({"python3": python})

    assert code == 1
    assert message in said
