"""aider. Its repo map stands ahead of the history, which the server must read again after each new one."""

import json
from collections.abc import Iterator
from contextlib import suppress

import yaml

from hstar.clients.base import Client, OwnCompaction
from hstar.clients.setup import HUGE_WINDOW, Launch, Overrides

CONFIG_NAME = ".aider.conf.yml"
WINDOW_SHARE = 1 / 8
LEAST_TOKENS, MOST_TOKENS = 1024, 4096
"""These three are what aider goes by when it knows the real window."""


class Aider(Client):
    name = "aider"
    programs = ("aider",)
    own_compaction = OwnCompaction(
        "aider",
        "I spoke to you previously about a number of things",
        "raise max-chat-history-tokens",
    )

    def set_up(self, launch: Launch) -> Overrides:
        card = {"max_input_tokens": HUGE_WINDOW, "litellm_provider": "openai", "mode": "chat"}
        metadata = launch.files.write(
            "metadata.json", json.dumps({f"openai/{model}": card for model in launch.models})
        )
        return Overrides(
            [
                f"--model=openai/{launch.model}",
                f"--openai-api-base={launch.v1}",
                f"--model-metadata-file={metadata}",
                f"--max-chat-history-tokens={HUGE_WINDOW}",
            ],
            _map_variables(launch),
        )


def _map_variables(launch: Launch) -> dict[str, str]:
    """These yield to the user's flags and .env files, but would outrank a config file, so those are read."""
    ours = {
        "map-tokens": min(max(round((launch.window or 0) * WINDOW_SHARE), LEAST_TOKENS), MOST_TOKENS),
        "map-refresh": "manual",
        "map-multiplier-no-files": 1,  # or a map drawn before any file is added would stay at twice the size
    }
    configured = set(_configured(launch))
    variables = {
        f"AIDER_{name.upper().replace('-', '_')}": str(value)
        for name, value in ours.items()
        if name not in configured
    }
    return {name: value for name, value in variables.items() if name not in launch.environ}


def _configured(launch: Launch) -> Iterator[str]:
    folders = [*launch.files.project_folders(), launch.environ.get("HOME") or "."]
    paths = [*(f"{folder}/{CONFIG_NAME}" for folder in folders), launch.value_of("--config", "-c")]
    for path in filter(None, paths):
        with suppress(OSError, ValueError, yaml.YAMLError):  # aider will say what is wrong with it
            if isinstance(config := yaml.safe_load(launch.files.read(path)), dict):
                yield from (str(name).removeprefix("--") for name in config)
