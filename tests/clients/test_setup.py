"""What each client is given. scripts/clients tries the real ones."""

import json
import tomllib
from dataclasses import replace

import pytest

from hstar.clients.registry import BY_PROGRAM, remedy
from hstar.clients.setup import NO_KEY, Launch, LaunchError
from hstar.launch.setup import LocalFiles, set_up

MODEL = 'org/café "7b":q4'
TARGET = Launch("http://127.0.0.1:9", "the-key", [MODEL], None, {}, (), None)
BARE = replace(TARGET, key=NO_KEY, models=())


def given(program, environ=None, target=TARGET, arguments=()):
    """The set-up, and the text of its files."""
    files = {}

    class Unwritten(LocalFiles):
        def write(self, name, text):
            files[name] = text
            return name

    launch = replace(target, environ=environ or {}, arguments=arguments, files=Unwritten(None))
    return set_up(BY_PROGRAM.get(program), launch), files


@pytest.mark.parametrize("program", BY_PROGRAM)
def test_a_known_client_gets_the_model_and_no_key_on_its_command_line(program, tmp_path):
    environ = {"OPENAI_API_KEY": "for-openai", "QWEN_CODE_SYSTEM_SETTINGS_PATH": str(tmp_path / "absent")}
    setup, files = given(program, environ)
    assert "org/caf" in str((setup, files))
    assert setup.variables["OPENAI_API_KEY"] == "the-key"
    assert "the-key" not in str(setup.flags)
    with pytest.raises(LaunchError, match="--default-model"):
        given(program, environ, BARE)


@pytest.mark.parametrize("program", BY_PROGRAM)
def test_a_client_is_set_up_otherwise_when_lean_only_if_the_loss_is_named(program, tmp_path):
    environ = {"QWEN_CODE_SYSTEM_SETTINGS_PATH": str(tmp_path / "absent")}
    differs = given(program, environ) != given(program, environ, replace(TARGET, lean=True))
    assert differs == bool(BY_PROGRAM[program].lean_loss)


def test_a_lean_qwen_code_still_lacks_the_tools_that_an_administrator_took_away(tmp_path):
    (system := tmp_path / "settings.json").write_text('{"tools": {"exclude": ["web_fetch"]}}')
    _, files = given("qwen", {"QWEN_CODE_SYSTEM_SETTINGS_PATH": str(system)}, replace(TARGET, lean=True))
    assert {"web_fetch", "agent"} <= set(json.loads(files["settings.json"])["tools"]["exclude"])


def test_any_other_command_gets_the_addresses_and_keeps_its_own_key():
    setup, files = given("python", {"OPENAI_API_KEY": "mine", "NO_PROXY": "lan"}, BARE)
    assert setup.variables["OPENAI_BASE_URL"] == f"{TARGET.url}/v1"
    assert setup.variables["ANTHROPIC_BASE_URL"] == TARGET.url
    assert setup.variables["OPENAI_API_KEY"] == "mine"
    assert setup.variables["no_proxy"] == setup.variables["NO_PROXY"] == "lan,127.0.0.1"
    assert not (setup.flags or files)


def test_a_key_that_hstar_asked_for_replaces_any_other():
    setup, _ = given("python", {"OPENAI_API_KEY": "the-key", "ANTHROPIC_API_KEY": "for-anthropic"})
    assert setup.variables["ANTHROPIC_API_KEY"] == "the-key"


def test_codexs_flags_are_toml():
    config = tomllib.loads("\n".join(flag.removeprefix("--config=") for flag in given("codex")[0].flags))
    assert config["model"] == MODEL
    assert config["model_providers"][config["model_provider"]]["base_url"] == TARGET.v1
    assert config["model_auto_compact_token_limit_scope"] == "body_after_prefix"


def test_codexs_remedy_names_the_window_in_which_hstar_compacts_first():
    assert "window at or under 250,000" in remedy("Codex")


@pytest.mark.parametrize(
    ("arguments", "disabled"),
    [
        ([], True),
        (["--permission-mode", "plan"], True),
        (["auto", "--permission-mode"], True),
        (["--permission-mode", "auto"], False),
        (["--permission-mode=auto"], False),
    ],
)
def test_claude_code_loses_auto_mode_unless_it_is_asked_for_and_is_given_no_permission(arguments, disabled):
    setup, files = given("claude", arguments=arguments)
    settings = json.loads(files["settings.json"])
    del settings["env"]
    assert settings == ({"disableAutoMode": "disable"} if disabled else {})
    assert setup.flags == ["--settings", "settings.json"]


def test_claude_code_is_kept_from_every_cloud_and_its_subagents_get_the_model():
    setup, files = given("claude")
    clouds = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
    for variables in setup.variables, json.loads(files["settings.json"])["env"]:
        assert {variables[f"CLAUDE_CODE_USE_{cloud}"] for cloud in clouds} == {""}
        assert variables["CLAUDE_CODE_SUBAGENT_MODEL"] == MODEL


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Worked in from its folder `src`."""
    for folder in ".git", "src", "home":
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "src")
    return tmp_path


def aiders_map(environ=None, window=16_384, arguments=()):
    variables = given("aider", environ, replace(TARGET, window=window), arguments)[0].variables
    return {name.removeprefix("AIDER_MAP_"): value for name, value in variables.items() if "AIDER" in name}


@pytest.mark.parametrize(("window", "tokens"), [(None, 1024), (4096, 1024), (16_384, 2048), (131_072, 4096)])
def test_aiders_map_is_sized_for_the_real_window_and_drawn_once(repository, window, tokens):
    assert aiders_map(window=window) == {
        "TOKENS": str(tokens),
        "REFRESH": "manual",
        "MULTIPLIER_NO_FILES": "1",
    }


@pytest.mark.parametrize(
    "file", ["src/.aider.conf.yml", ".aider.conf.yml", "home/.aider.conf.yml", "own.yml"]
)
def test_what_the_user_set_for_aiders_map_stands(repository, file):
    (repository / file).write_text("map-tokens: 0\n")
    environ = {"HOME": str(repository / "home"), "AIDER_MAP_REFRESH": "always"}
    assert aiders_map(environ, arguments=["-c", "../own.yml"]) == {"MULTIPLIER_NO_FILES": "1"}


@pytest.mark.parametrize("content", [b"{", b"- a list", b"\xff"])
def test_a_broken_config_is_left_for_aider_to_report(repository, content):
    (repository / ".aider.conf.yml").write_bytes(content)
    assert aiders_map()["TOKENS"] == "2048"


def test_settings_that_were_there_stay_in_force(tmp_path):
    theirs = json.dumps({"share": "disabled", "compaction": {"auto": True, "reserved": 5}})
    setup, _ = given("opencode", {"OPENCODE_CONFIG_CONTENT": theirs})
    merged = json.loads(setup.variables["OPENCODE_CONFIG_CONTENT"])
    assert (merged["share"], merged["compaction"]) == (
        "disabled",
        {"auto": False, "prune": False, "reserved": 5},
    )

    (system := tmp_path / "settings.json").write_text('{"security": {"folderTrust": true}}\r\n', "utf-8-sig")
    _, files = given("qwen", {"QWEN_CODE_SYSTEM_SETTINGS_PATH": str(system)})
    assert json.loads(files["settings.json"])["security"]["folderTrust"] is True


def test_qwen_still_finds_the_defaults_beside_the_systems_settings(tmp_path):
    environ, variable = (
        {"QWEN_CODE_SYSTEM_SETTINGS_PATH": str(tmp_path / "absent")},
        "QWEN_CODE_SYSTEM_DEFAULTS_PATH",
    )
    assert given("qwen", environ)[0].variables[variable] == str(tmp_path / "system-defaults.json")
    assert given("qwen", environ | {variable: "/own.json"})[0].variables[variable] == "/own.json"


def test_settings_that_cannot_be_read_are_named(tmp_path):
    with pytest.raises(LaunchError, match=f"{tmp_path}.*Is a directory"):
        given("qwen", {"QWEN_CODE_SYSTEM_SETTINGS_PATH": str(tmp_path)})


@pytest.mark.parametrize("content", [b"{ // a comment\n}", '{"a": "é"}'.encode("cp1252")])
def test_settings_that_cannot_be_added_to_are_named(tmp_path, content):
    (system := tmp_path / "settings.json").write_bytes(content)
    with pytest.raises(LaunchError, match=r"settings\.json, which must be plain JSON"):
        given("qwen", {"QWEN_CODE_SYSTEM_SETTINGS_PATH": str(system)})
