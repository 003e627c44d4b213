"""How each known client is pointed at hstar, given its model, and stopped from compacting by itself.

Flags go before the user's own, so that theirs win.
"""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from hstar.jsonio import Json
from hstar.launch.aider import map_variables
from hstar.launch.arguments import value_of

HUGE_WINDOW = 10_000_000
"""What a client is told. hstar knows the real window, and keeps the prompt inside it."""
OUTPUT_CAP = 16_384
KEY_VARIABLE = "OPENAI_API_KEY"
NO_KEY = "none"
"""Clients refuse to start without a key, even where none is asked for."""
_CLAUDE_TIERS = ("HAIKU", "SONNET", "OPUS", "FABLE")
_CLAUDE_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")


class LaunchError(Exception):
    """The client cannot be started. The message says what to do."""


@dataclass(frozen=True)
class Target:
    url: str
    """Without /v1."""
    key: str = NO_KEY
    models: Sequence[str] = ()
    """The first is the one to use."""
    window: int | None = None
    """That model's real one."""

    @property
    def v1(self) -> str:
        return f"{self.url}/v1"

    @property
    def model(self) -> str:
        if not self.models:
            raise LaunchError("No model was found. Start your inference server, or give --default-model.")
        return self.models[0]


@dataclass(frozen=True)
class Setup:
    flags: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class User:
    """What the client would have been started with."""

    environ: Mapping[str, str]
    arguments: Sequence[str]


Write = Callable[[str, str], str]
"""Makes a temporary file with this name and text, and returns its path."""


def set_up(
    program: str, target: Target, environ: Mapping[str, str], write: Write, arguments: Sequence[str] = ()
) -> Setup:
    urls = {"OPENAI_BASE_URL": target.v1, "OPENAI_API_BASE": target.v1, "ANTHROPIC_BASE_URL": target.url}
    for name in ("no_proxy", "NO_PROXY"):  # most clients would send even loopback to a web proxy
        exempt = environ.get(name) or environ.get(name.swapcase())
        urls[name] = (
            exempt if exempt == "*" else ",".join(filter(None, (exempt, urlsplit(target.url).hostname)))
        )
    if recipe := RECIPES.get(Path(program).name):
        own = recipe(target, User(environ, arguments), write)
        return Setup(own.flags, {**urls, KEY_VARIABLE: target.key, **own.variables})
    theirs = environ if target.key == NO_KEY else {}
    keys = {name: theirs.get(name) or target.key for name in (KEY_VARIABLE, "ANTHROPIC_API_KEY")}
    return Setup(variables=urls | keys)


def _claude_code(target: Target, user: User, write: Write) -> Setup:
    tiers = (f"ANTHROPIC_DEFAULT_{tier}_MODEL" for tier in _CLAUDE_TIERS)
    models = ("ANTHROPIC_MODEL", "ANTHROPIC_SMALL_FAST_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL", *tiers)
    variables = {
        **dict.fromkeys(models, target.model),
        **{f"CLAUDE_CODE_USE_{cloud}": "" for cloud in _CLAUDE_CLOUDS},  # each would bypass hstar
        "ANTHROPIC_BASE_URL": target.url,
        "ANTHROPIC_AUTH_TOKEN": target.key,
        "ANTHROPIC_API_KEY": "",
        "DISABLE_AUTO_COMPACT": "1",
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(HUGE_WINDOW),
        "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",  # it opens the system prompt, and varies
    }
    # The `env` of the user's settings overrides variables, and only --settings overrides that.
    settings: Json = {"env": variables}
    # Auto mode, its default, has Anthropic's server judge each action. Without that mode it asks the user.
    # Naming a mode instead would override a stricter one of theirs.
    if value_of(user.arguments, "--permission-mode") != "auto":
        settings["disableAutoMode"] = "disable"
    return Setup(["--settings", write("settings.json", json.dumps(settings))], variables)


def _codex(target: Target, _: User, __: Write) -> Setup:
    options = {
        "model": target.model,
        "model_provider": "hstar",
        "model_providers.hstar.name": "hstar",
        "model_providers.hstar.base_url": target.v1,
        "model_providers.hstar.wire_api": "responses",
        "model_providers.hstar.env_key": KEY_VARIABLE,
        "model_context_window": HUGE_WINDOW,
        "model_auto_compact_token_limit": HUGE_WINDOW,
        # Otherwise that limit is cut to 90% of the window, which for an unknown model is cut to 272,000.
        "model_auto_compact_token_limit_scope": "body_after_prefix",
        "web_search": "disabled",  # a tool that only OpenAI's servers have
    }
    return Setup(
        [f"--config={name}={json.dumps(value, ensure_ascii=False)}" for name, value in options.items()]
    )


def _opencode(target: Target, user: User, _: Write) -> Setup:
    limit = {"context": HUGE_WINDOW, "output": OUTPUT_CAP}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": target.v1, "apiKey": f"{{env:{KEY_VARIABLE}}}"},
        "models": {model: {"limit": limit} for model in target.models},
    }
    ours = {
        "model": f"hstar/{target.model}",
        "provider": {"hstar": provider},
        "compaction": {"auto": False, "prune": False},
    }
    variable = "OPENCODE_CONFIG_CONTENT"
    return Setup(variables={variable: _laid_over(user.environ.get(variable, "").encode(), variable, ours)})


def _pi(target: Target, _: User, write: Write) -> Setup:
    free = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
    usual = {"input": ["text"], "cost": free, "contextWindow": HUGE_WINDOW, "maxTokens": OUTPUT_CAP}
    provider = {
        "baseUrl": target.v1,
        "apiKey": f"${KEY_VARIABLE}",
        "api": "openai-completions",
        "models": [{"id": model, "name": model, "reasoning": False} | usual for model in target.models],
    }
    extension = write(
        "hstar.js", f'export default (pi) => pi.registerProvider("hstar", {json.dumps(provider)});'
    )
    return Setup(["--extension", extension, "--provider", "hstar", "--model", target.model])


def _qwen_code(target: Target, user: User, write: Write) -> Setup:
    never = {"toolResultsThresholdMinutes": -1, "toolResultsTotalCharsThreshold": -1}
    ours = {
        "security": {"auth": {"selectedType": "openai"}},
        "model": {"name": target.model, "generationConfig": {"contextWindowSize": HUGE_WINDOW}},
        "context": {"clearContextOnIdle": never},
    }
    # Only the system's settings outrank the user's. An administrator's must stay in force beside ours.
    variable, defaults = "QWEN_CODE_SYSTEM_SETTINGS_PATH", "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
    system = Path(user.environ.get(variable) or _qwen_system_settings())
    try:
        theirs = system.read_bytes() if system.exists() else b""
    except OSError as error:
        raise LaunchError(f"hstar adds to {system}, which it cannot read: {error.strerror}.") from None
    return Setup(
        variables={
            variable: write("settings.json", _laid_over(theirs, str(system), ours)),
            # Or it would look for them beside our file.
            defaults: user.environ.get(defaults) or str(system.parent / "system-defaults.json"),
            "OPENAI_MODEL": target.model,
        }
    )


def _qwen_system_settings() -> Path:
    folder = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"
    return Path(folder, "settings.json")


def _aider(target: Target, user: User, write: Write) -> Setup:
    card = {"max_input_tokens": HUGE_WINDOW, "litellm_provider": "openai", "mode": "chat"}
    metadata = write("metadata.json", json.dumps({f"openai/{model}": card for model in target.models}))
    return Setup(
        [
            f"--model=openai/{target.model}",
            f"--openai-api-base={target.v1}",
            f"--model-metadata-file={metadata}",
            f"--max-chat-history-tokens={HUGE_WINDOW}",
        ],
        map_variables(target.window, user.environ, user.arguments),
    )


def _mini_swe_agent(target: Target, _: User, __: Write) -> Setup:
    return Setup(
        variables={
            "MSWEA_MODEL_NAME": f"openai/{target.model}",
            "MSWEA_COST_TRACKING": "ignore_errors",  # a local model has no known price
            "MSWEA_CONFIGURED": "true",
        }
    )


RECIPES: dict[str, Callable[[Target, User, Write], Setup]] = {
    "claude": _claude_code,
    "codex": _codex,
    "opencode": _opencode,
    "pi": _pi,
    "qwen": _qwen_code,
    "aider": _aider,
    "mini": _mini_swe_agent,
    "mini-swe-agent": _mini_swe_agent,
}
"""By the name of the program."""

USUAL_HEADS = {"claude": 12_000, "codex": 10_000, "opencode": 7_000, "qwen": 17_000}
"""Tokens of system prompt and tools in an empty project. Those of the other clients crowd no window."""

WIDEST_WINDOWS = {"codex": 250_000}
"""Whatever it is told, Codex compacts at 258,400 tokens. Within this window hstar always does so first."""


def is_too_wide(program: str, window: int | None) -> bool:
    return program in WIDEST_WINDOWS and (window or 0) > WIDEST_WINDOWS[program]


def _laid_over(theirs: bytes, origin: str, ours: Json) -> str:
    try:
        under = json.loads(theirs or b"{}")
    except ValueError as error:
        raise LaunchError(f"hstar adds to {origin}, which must be plain JSON: {error}.") from None
    return json.dumps(_merged(under, ours))


def _merged(under: object, over: object) -> object:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {name: _merged(under.get(name), value) for name, value in over.items()}
