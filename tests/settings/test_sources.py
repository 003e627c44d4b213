import re
from contextlib import suppress
from pathlib import Path

import pytest

from hstar.settings import Settings
from hstar.settings.keys import GUESSABLE_BELOW
from hstar.settings.sources import SettingsError, load_settings, unknown_variables

ROOT = Path(__file__).parents[2]


def load(tmp_path, text="", environ=None, **flags):
    path = tmp_path / "hstar.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_settings(flags, environ or {}, path)


def test_flags_beat_variables_which_beat_the_file(tmp_path):
    settings = load(
        tmp_path, "port: 1\nkeep: 100\nwindow: 9", {"HSTAR_PORT": "2", "HSTAR_KEEP": "200"}, port="3"
    )
    assert (settings.port, settings.keep, settings.window) == (3, 200, 9)


def test_lists_and_sections_can_be_variables(tmp_path):
    environ = {
        "HSTAR_PRESET": "window, sanitize",
        "HSTAR_LABELS": '{"hardware": "m2"}',
        "HSTAR_MAX_MESSAGES": "8",
    }
    settings = load(tmp_path, environ=environ)
    assert (settings.labels.hardware, settings.max_messages, settings.reply_chars) == ("m2", 8, 500)
    assert settings.check_python


@pytest.mark.parametrize(
    "url", ["http://host:8080", "http://host:8080/v1", "http://host:8080/v1/", "host:8080"]
)
def test_an_upstream_is_taken_with_or_without_v1(tmp_path, url):
    assert load(tmp_path, upstream=url).upstream == ["http://host:8080"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_means_the_same(tmp_path, encoding):
    text = "# é\r\nthreshold: 70%\r\nstate-dir: here\r\ncache_markers: off\r\nupstream:\r\n"
    assert load(tmp_path, text.encode(encoding)) == Settings(threshold="70%", state_dir="here")


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"text": "treshold: 5"}, r"treshold in .*hstar.yaml: no such setting \(did you mean threshold"),
        ({"text": "port: 1\nport: 2"}, "line 2: port is given twice"),
        ({"text": "a:\n\tb: 1"}, "line 2"),
        ({"text": "- port"}, "name: value"),
        ({"text": b"host: \xe9"}, "not UTF-8"),
        ({"text": "models: {m: {upstream: gpu}}"}, "models.m.upstream: there is no upstream named 'gpu'"),
        ({"text": "workspaces: {a: {keys: k, modl: x}}"}, "at a.modl: no such setting"),
        ({"text": "workspaces: {a: {keys: sk-secret}, b: {keys: sk-secret}}"}, "the same key"),
        ({"environ": {"HSTAR_PORT": "http"}}, "HSTAR_PORT: "),
        ({"threshold": "150%"}, "--threshold: must be auto"),
        ({"threshold": "1000", "keep": "2000"}, "keep .* must be less than threshold"),
        ({"upstream": "http://me:sk-secret@host"}, "--upstream: must not hold credentials"),
        ({"upstream": "http://:sk-secret@host"}, "--upstream: must not hold credentials"),
        ({"text": "upstream_api_key: *sk-secret"}, "line 1: put quotes around"),
        ({"text": "upstream_api_key: !sk-secret"}, "line 1: put quotes around"),
        ({"text": "upstream_api_key: !sk-secret!1"}, "line 1: put quotes around"),
        ({"text": "allowed_hosts: [*]"}, "line 1: put quotes around"),
        ({"text": "workspaces: {a: {keys: k, sk-secret}}"}, "at a: an entry has no value"),
        ({"text": "upstreams: {a: {url: h, api_key:sk-secret}}"}, "at a: an entry has no value"),
        ({"preset": "windows"}, "--preset"),
    ],
)
def test_a_wrong_setting_is_named_and_no_key_is_shown(tmp_path, given, told):
    with pytest.raises(SettingsError, match=told) as caught:
        load(tmp_path, **given)
    assert "sk-secret" not in str(caught.value)


def test_a_misspelt_variable_draws_a_warning():
    assert unknown_variables({"HSTAR_PROT": "1", "HSTAR_PORT": "1", "HOME": ""}) == [
        "HSTAR_PROT is not a setting (did you mean HSTAR_PORT?)"
    ]


def test_a_workspace_overrides_only_what_it_names(tmp_path):
    settings = load(tmp_path, "prefer: speed\nworkspaces: {a: {keys: k, settings: {preset: window}}}")
    tuning = settings.tuning_for(settings.workspaces["a"])
    assert (tuning.prefer, tuning.max_messages, settings.max_messages) == ("speed", 20, None)


def test_the_example_changes_nothing_and_is_valid_with_every_line_switched_on(tmp_path):
    example = (ROOT / "config/hstar.example.yaml").read_text()
    assert load(tmp_path, example) == Settings()
    assert load(tmp_path, re.sub(r"^#(?!#)", "", example, flags=re.MULTILINE)).workspaces


def test_every_setting_is_in_the_manual():
    manual = (ROOT / "docs/reference/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    "text", ["2026-13-45", "2026-03-01", "1.10", "012345", "0x1F", "12:30", "no", "=", "0b_"]
)
def test_a_name_or_key_is_read_as_it_was_typed(tmp_path, text):
    settings = load(tmp_path, f"labels:\n  hardware: {text}\nworkspaces:\n  {text}:\n    keys:\n    - {text}")
    assert settings.labels.hardware == settings.workspaces[text].keys[0].get_secret_value() == text


def test_numbers_and_switches_keep_their_other_spellings(tmp_path):
    lines = "window: 032000\nthreshold: 24_000\nprice_per_hour: 1.500"
    lines += "\nshadow: yes\nrepair: Off\ncache_markers: no"
    settings = load(tmp_path, lines + "\nrepair_rules: [{field: a, one_of: [0.50, b], maximum: 0.50}]")
    assert (settings.window, settings.threshold, settings.price_per_hour) == (32_000, 24_000, 1.5)
    assert (settings.shadow, settings.repair, settings.cache_markers) == (True, False, "off")
    assert (settings.repair_rules[0].one_of, settings.repair_rules[0].maximum) == ((0.5, "b"), 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("window: 32.000", "window in .*: could be 32 or 32000"),
        ("models: {a: {window: 128.000}}", "at a.window: could be 128 or 128000"),
        ("window: 32,000", "window in .*valid integer"),
        ("drain_seconds: 1:30", "drain_seconds in .*valid integer"),
        ("window: !!int many", "window in .*valid integer"),
        ("state_dir: ~no-such-user/state", "state_dir in .*no user"),
        pytest.param("labels: " + "\n  " + "- " * 2000, "nested too deeply", id="deep"),
    ],
)
def test_a_doubtful_value_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(SettingsError, match=message):
        load(tmp_path, text)


def test_a_point_for_thousands_is_refused_in_flags_and_variables_too():
    with pytest.raises(SettingsError, match=r"--window: could be") as caught:
        load_settings({"window": "32.000"}, {"HSTAR_MIN_GROWTH": "8.000"}, None)
    assert str(caught.value).count("could be") == 2


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"text": "workspaces:\n  a:\n    keys: [\u201csk-secret\u201d]\n"}, "line 3: curly quotes"),
        ({"text": "default_model: \u2018small\u2019\n"}, "line 1: curly quotes"),
        ({"text": "port: 1\nmetrics_key: sk-secret\u00a0\n"}, "line 2: there is a no-break space"),
        ({"text": "metrics_key:\u00a0sk-secret\nport: 1\n"}, "line 1: there is a no-break space"),
        ({"text": "labels:\n\u00a0\u00a0hardware: m2\n"}, "line 2: there is a no-break space"),
        ({"text": "metrics_key: sk-secret\u00a0# ours\n"}, "character 10 of the key is NO-BREAK SPACE"),
        ({"text": "upstreams: {a: {url: h, api_key: 'sk-secret\u200b'}}"}, "a.api_key: .*ZERO WIDTH SPACE"),
        ({"upstream_api_key": "sk-secret\u2013two"}, "--upstream-api-key: .*EN DASH"),
        ({"environ": {"HSTAR_METRICS_KEY": "\u201csk-secret\u201d"}}, "HSTAR_METRICS_KEY: .*QUOTATION MARK"),
        ({"environ": {"HSTAR_METRICS_KEY": '"sk-secret"'}}, "HSTAR_METRICS_KEY: the quotes"),
    ],
)
def test_what_a_word_processor_did_to_a_key_is_named(tmp_path, given, told):
    with pytest.raises(SettingsError, match=told) as caught:
        load(tmp_path, **given)
    assert "sk-secret" not in str(caught.value)


def test_a_key_may_hold_any_letter_and_loses_the_space_around_it(tmp_path):
    settings = load(tmp_path, "metrics_key: |\n  cl\u00e9 d'or\npin_patterns: '\u201c.*\u201d'\n")
    assert list(settings.admitting_keys) == ["cl\u00e9 d'or"]


@pytest.mark.parametrize("form", ["keys: {}\n", "keys:\n      - {}\n", "keys: [{}]\n", "keys: x-{0}, {0}\n"])
@pytest.mark.parametrize("is_new", [True, False])
def test_no_cut_of_a_file_lets_a_reload_admit_a_guessable_key(tmp_path, form, is_new):
    key, start = "correct-horse-battery", "workspaces:\n  a:\n    "
    whole = start + form.format(key)
    in_force = load(tmp_path, start + "keys: [another]\n" if is_new else whole)
    admitted = set()
    for length in range(len(whole) + 1):
        (path := tmp_path / "cut.yaml").write_text(whole[:length])
        with suppress(SettingsError):
            admitted |= load_settings({}, {}, path, in_force).admitting_keys.keys()
    assert key in admitted
    assert min(map(len, admitted)) >= (GUESSABLE_BELOW if is_new else len(key))


def test_a_start_warns_of_a_file_that_ends_inside_a_short_key(tmp_path, caplog):
    load(tmp_path, "metrics_key: sk-secret\n")
    assert caplog.text == ""
    load(tmp_path, "metrics_key: sk-secret")
    assert "seems cut short" in caplog.text and "sk-secret" not in caplog.text
