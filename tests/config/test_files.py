import pytest

from gputui.config.settings import load_settings
from gputui.config.themes import BUILT_IN, ROLES, load_theme
from gputui.system.errors import Failure

SETTINGS = '# café\nTheme = "light"\ninterval = "2S"\nmouse = false\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_settings_as_people_save_them(config_folder, encoding, newline):
    (config_folder / "config.toml").write_bytes(SETTINGS.replace("\n", newline).encode(encoding))
    settings = load_settings()
    assert (settings.theme, settings.interval, settings.mouse, settings.warnings) == ("light", 2, False, ())


def test_an_unknown_key_is_a_warning(config_folder):
    (config_folder / "config.toml").write_text("intervall = 2")
    assert "Did you mean 'interval'" in load_settings().warnings[0]


@pytest.mark.parametrize("text", ["interval = -1", "sort = 'size'", "theme = light", "tree = [1]"])
def test_a_broken_setting_names_its_file_and_key(config_folder, text):
    (config_folder / "config.toml").write_text(text)
    with pytest.raises(Failure, match=rf"config\.toml: .*{text.split()[0]}"):
        load_settings()


def test_a_users_theme_fills_its_gaps_from_a_built_in_one(config_folder):
    (config_folder / "themes/Mine.TOML").write_text('extends = "Light"\n[Colors]\nAccent = "#F0A"\nbad = "Bright Red"')
    assert load_theme("mine").colors == load_theme("light").colors | {"accent": "#ff00aa", "bad": "bright_red"}


def test_an_unknown_theme_lists_the_known_ones(config_folder):
    with pytest.raises(Failure, match="16color, colorblind, dark, light"):
        load_theme("nope")


def luminance(color):
    channels = [(int(color[at : at + 2], 16) / 255) ** 2.2 for at in (1, 3, 5)]
    return sum(weight * channel for weight, channel in zip((0.2126, 0.7152, 0.0722), channels, strict=True)) + 0.05


@pytest.mark.parametrize("path", sorted(BUILT_IN.iterdir()), ids=lambda path: path.stem)
def test_built_in_themes_are_whole_and_legible(path):
    colors = load_theme(str(path)).colors
    assert set(colors) == set(ROLES)
    for role in set(ROLES[3:]) - {"faint"} if colors["background"] != "default" else ():
        dark, light = sorted(map(luminance, (colors[role], colors["background"])))
        assert light / dark >= 4.5, role
