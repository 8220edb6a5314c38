"""The slips that a person makes with keys, folders and exports cost nothing."""

import shutil
from functools import partial

import pytest

VAULT = "The vault is behind the zebra painting."


@pytest.fixture
def laptop(cli, tmp_path):
    return partial(cli, MEMORYD_HOME=tmp_path / "laptop")


@pytest.fixture
def desktop(cli, tmp_path):
    return partial(cli, MEMORYD_HOME=tmp_path / "desktop")


def test_a_key_that_does_not_fit_the_folder_is_not_saved(laptop, desktop, tmp_path):
    plain, sealed, wrong = tmp_path / "plain", tmp_path / "sealed", tmp_path / "wrong.key"
    wrong.write_text("ab" * 32)
    desktop("sync", plain)
    laptop("sync", "--new-key", sealed)
    for arguments, message in {
        ("--new-key", sealed): "already has a key",
        ("--key", wrong, sealed): "another key than that",
        ("--new-key", plain): "in use without a key",
        ("--new-key", tmp_path / "no" / "such"): "No such file",
    }.items():
        assert message in desktop("sync", *arguments, check=False).stderr
        assert not (tmp_path / "desktop" / "sync.key").exists()
    assert "last heard" in desktop("sync", "--key", tmp_path / "laptop" / "sync.key", sealed).stdout


def test_the_folder_of_an_unmounted_disk_is_not_made_again(laptop, tmp_path):
    folder = tmp_path / "memoryd"
    laptop("sync", folder)
    shutil.rmtree(folder)
    assert "Mount its disk" in laptop("sync", folder, check=False).stderr
    assert not folder.exists()


def test_forget_says_beforehand_that_it_reaches_other_machines(laptop, tmp_path):
    forget = "forget", "--project", "shop", "--dry-run"
    laptop("remember", "--project", "shop", VAULT)
    assert "other machines" not in laptop(*forget).stdout
    laptop("sync", tmp_path / "shared")
    assert "other machines" in laptop(*forget).stdout


@pytest.mark.parametrize("forgotten", [("--text", "zebra"), ("m1",)])
def test_an_export_deletes_nothing_unasked(laptop, desktop, tmp_path, forgotten):
    export = tmp_path / "export.jsonl"
    laptop("remember", "--project", "shop", VAULT)
    export.write_text(laptop("export").stdout)
    desktop("import", export)
    laptop("forget", *forgotten, "--yes")
    export.write_text(laptop("export").stdout)

    assert "would forget" in desktop("import", export, "--dry-run").stdout
    assert "what is here in m1," in desktop("import", export, check=False).stderr
    assert VAULT in desktop("export").stdout
    assert "in 1 item" in desktop("import", export, "--yes").stdout
    assert VAULT not in desktop("export").stdout
