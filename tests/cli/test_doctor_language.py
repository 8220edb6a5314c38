import asyncio

import pytest

from memoryd.config.home import Home
from memoryd.doctor.checks import run_checks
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
