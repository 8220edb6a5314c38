import asyncio

import pytest

from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.doctor.checks import run_checks
from memoryd.doctor.language import use_model
from memoryd.schemas.errors import ModelUnavailableError
from memoryd.schemas.settings import Settings
from tests.support.service import serve, turn

ENGLISH = [
    "Please move the nightly report to the replica before the release.",
    "src/app.py:12 parse_config(path) -> Config { retries: 3 }",
    "Fixed: `make test` passes, and the cache is rebuilt on start.",
]


@pytest.mark.parametrize(
    ("said", "suggested"),
    [
        ("Check whether it is only slow on the first run.", False),
        ("Bitte verschiebe den Bericht vor dem Release auf eine Replik.", True),
        ("Mueve el informe nocturno a la réplica antes de publicar.", True),
        ("发布之前请把 report.py 移到只读副本上", True),
    ],
)
def test_a_multilingual_model_is_suggested_when_much_is_not_english(said, suggested):
    async def fill():
        async with serve(Home.locate().folder, mode="write") as app:
            await app.add(*(turn(n, text) for n, text in enumerate([*ENGLISH, said])))

    asyncio.run(fill())
    fixes = [finding.fix for finding in run_checks() if finding.check == "language"]
    assert ["multilingual-MiniLM" in fix for fix in fixes] == [True] * suggested


@pytest.mark.parametrize("section", ["", '[embedding]\nmodel = "other"\n'])
def test_a_model_is_named_in_the_settings_only_if_it_loads(section, tmp_path):
    home, before = Home.locate(), f"# Mine\n[recall]\nfloor = 0.2\n{section}"
    home.create()
    home.config_file.write_text(before)
    (tmp_path / "empty").mkdir()
    with pytest.raises(ModelUnavailableError, match="nothing was changed"):
        use_model(home, str(tmp_path / "empty"))
    assert home.config_file.read_text() == before

    use_model(home, model := Settings().embedding.model)
    assert f'model = "{model}"' in home.config_file.read_text()
    assert home.config_file.read_text().startswith("# Mine")
    assert load_settings(home).recall.floor == 0.2
