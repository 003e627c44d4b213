"""What each client is given. scripts/clients tries the real ones."""

import json
import tomllib

import pytest

from hstar.launch.clients import RECIPES, LaunchError, Target, set_up

MODEL = 'org/café "7b":q4'
TARGET = Target("http://127.0.0.1:9", "the-key", [MODEL])


def given(program, environ=None, target=TARGET):
    """The set-up, and the text of its files."""
    files = {}

    def write(name, text):
        files[name] = text
        return name

    return set_up(program, target, environ or {}, write), files


@pytest.mark.parametrize("program", RECIPES)
def test_a_known_client_gets_the_model_and_no_key_on_its_command_line(program, tmp_path):
    environ = {"OPENAI_API_KEY": "for-openai", "QWEN_CODE_SYSTEM_SETTINGS_PATH": str(tmp_path / "absent")}
    setup, files = given(f"/opt/bin/{program}", environ)
    assert "org/caf" in str((setup, files))
    assert setup.variables["OPENAI_API_KEY"] == "the-key"
    assert "the-key" not in str(setup.flags)
    with pytest.raises(LaunchError, match="--default-model"):
        given(program, environ, Target(TARGET.url))


def test_any_other_command_gets_the_addresses_and_keeps_its_own_key():
    setup, files = given("python", {"OPENAI_API_KEY": "mine", "NO_PROXY": "lan"}, Target(TARGET.url))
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
