"""aider's repo map. It stands ahead of the history, which the server must read again after each new one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from hstar.launch.arguments import value_of

CONFIG_NAME = ".aider.conf.yml"
WINDOW_SHARE = 1 / 8
LEAST_TOKENS, MOST_TOKENS = 1024, 4096
"""These three are what aider goes by when it knows the real window."""


def map_variables(window: int | None, environ: Mapping[str, str], arguments: Sequence[str]) -> dict[str, str]:
    """These yield to the user's flags and .env files, but would outrank a config file, so those are read."""
    ours = {
        "map-tokens": min(max(round((window or 0) * WINDOW_SHARE), LEAST_TOKENS), MOST_TOKENS),
        "map-refresh": "manual",
        "map-multiplier-no-files": 1,  # or a map drawn before any file is added would stay at twice the size
    }
    configured = {name for path in _config_files(environ, arguments) for name in _names_in(path)}
    variables = {
        f"AIDER_{name.upper().replace('-', '_')}": str(value)
        for name, value in ours.items()
        if name not in configured
    }
    return {name: value for name, value in variables.items() if name not in environ}


def _config_files(environ: Mapping[str, str], arguments: Sequence[str]) -> Iterator[Path]:
    here = Path.cwd()
    repository = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    yield from (Path(folder, CONFIG_NAME) for folder in (here, repository, environ.get("HOME") or here))
    if named := value_of(arguments, "--config", "-c"):
        yield Path(named)


def _names_in(path: Path) -> list[str]:
    with suppress(OSError, ValueError, yaml.YAMLError):  # aider will say what is wrong with it
        if isinstance(config := yaml.safe_load(path.read_bytes()), dict):
            return [str(name).removeprefix("--") for name in config]
    return []
