import pytest

from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.schemas.errors import InvalidInputError


@pytest.fixture
def home():
    home = Home.locate()
    home.create()
    return home


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_file_is_read_however_it_was_saved(home, encoding, newline):
    text = f'[embedding]{newline}model = "modèle"{newline}'
    home.config_file.write_bytes(text.encode(encoding))

    assert load_settings(home).embedding.model == "modèle"


def test_a_variable_wins_over_the_file(home):
    home.config_file.write_text("[bus]\nenabled = true\ncapacity = 7\n")

    bus = load_settings(home, {"MEMORYD_BUS__ENABLED": "false", "MEMORYD_BUS__CAPACITY": ""}).bus

    assert (bus.enabled, bus.capacity) == (False, 7)


@pytest.mark.parametrize(
    ("content", "env", "message"),
    [
        (b"[bus]\ncapacity = 0", {}, r"config\.toml: bus\.capacity: .* greater than"),
        (b"[bus]\nenable = false", {}, r"config\.toml: .* did you mean bus\.enabled"),
        (b"port = 1", {}, r"config\.toml: port .* did you mean server\.port"),
        (b"[bus\n", {}, r"config\.toml is not valid TOML: .*line 1"),
        (b"# \xe9t\xe9", {}, r"config\.toml is not UTF-8"),
        (b"", {"MEMORYD_SERVER__PORT": "high"}, r"MEMORYD_SERVER__PORT: server\.port: .*integer"),
        (b"", {"MEMORYD_BUS__A__B": "1"}, r"MEMORYD_BUS__A__B: there is no setting"),
    ],
)
def test_an_error_names_the_setting_and_its_origin(home, content, env, message):
    home.config_file.write_bytes(content)

    with pytest.raises(InvalidInputError, match=message):
        load_settings(home, env)


def test_without_memoryd_home_the_platforms_folders_are_used(sandbox):
    home = Home.locate({})

    for path in (home.database, home.config_file, home.log_file):
        assert path.is_relative_to(sandbox / "user")


def test_a_folder_with_other_uses_keeps_its_mode(tmp_path):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)

    Home.locate({"MEMORYD_HOME": str(tmp_path)}).create()

    assert tmp_path.stat().st_mode & 0o777 == 0o755
