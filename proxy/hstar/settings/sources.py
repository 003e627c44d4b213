"""Gathers settings from flags, HSTAR_* variables and a YAML file, in that order of precedence."""

import logging
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_origin

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from hstar.settings import Settings
from hstar.settings.keys import seems_cut_short
from hstar.settings.section import listed
from hstar.settings.yaml_text import NO_BREAK_SPACE, load_yaml, unfinished_value

log = logging.getLogger(__name__)

PREFIX = "HSTAR_"
CONFIG_VARIABLE = f"{PREFIX}CONFIG"

_THOUSANDS = re.compile(r"\s*[1-9]\d{0,2}\.000\s*")
_TAKEN_FOR_SYNTAX = re.compile(r"(?:undefined|scanning an?|for the) (?:alias|tag)\b")
"""These complaints of YAML's may quote the value."""
_SYNTAX_IN_NO_BREAK_SPACE = re.compile(r"^ *(?:-|[\w.-]+:)?\u00a0", re.MULTILINE)


class SettingsError(Exception):
    """Names each wrong setting and where it came from. Values stay out, since some are keys."""


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def is_structured(name: str) -> bool:
    """Whether a setting is more than a word or a list of words, and so has no flag."""
    kind = Settings.model_fields[name].annotation
    return name == "repair_rules" or get_origin(kind) is dict or (type(kind) is type(BaseModel))


def load_settings(
    flags: Mapping[str, Any], environ: Mapping[str, str], path: Path | None, in_force: Settings | None = None
) -> Settings:
    """A reload gives the settings `in_force`."""
    given: dict[str, tuple[Any, str]] = {}
    content = _content_of(path) if path else b""
    given |= {name: (value, f"{name} in {path}") for name, value in _settings_in(content, path).items()}
    for name in Settings.model_fields:
        variable = PREFIX + name.upper()
        if text := environ.get(variable, "").strip():
            given[name] = (_parse(text, variable) if is_structured(name) else text, variable)
    given |= {name: (value, flag_of(name)) for name, value in flags.items()}
    values = {name: value for name, (value, _) in given.items()}
    origins = {name: origin for name, (_, origin) in given.items()}
    try:
        settings = Settings.model_validate(values)
        errors = list(_misread_thousands(values, settings.model_dump(), ()))
    except ValidationError as error:
        errors = error.errors()
    if errors:
        raise SettingsError("\n".join(_explain(each, origins) for each in errors))
    _check_for_cut_keys(settings, in_force, listed(unfinished_value(content))[-1:], path)
    return settings


def _check_for_cut_keys(new: Settings, in_force: Settings | None, last: list[str], path: Path | None) -> None:
    """A reload may catch the file half written. At a start it more likely lacks only a line break."""
    before, after = in_force.admitting_keys if in_force else {}, new.admitting_keys
    for key, place in after.items():
        if key in before or not seems_cut_short(key, key in last, before.keys() - after.keys()):
            continue
        doubt = f"{place} in {path}: a key seems cut short"
        if key not in last:
            raise SettingsError(f"{doubt}, since it is the start of an old one. Choose another.")
        doubt += ", since the file ends inside it. If it is whole, put a line break after it."
        if in_force:
            raise SettingsError(doubt)
        log.warning("%s", doubt)


def _misread_thousands(given: Any, read: Any, path: tuple[str | int, ...]) -> Iterator[ErrorDetails]:
    """pydantic reads 32.000 as the whole number 32, where much of the world means 32000."""
    if type(read) is int and isinstance(given, str) and _THOUSANDS.fullmatch(given):
        message = f"could be {read} or {read}000; write the whole number without a point"
        yield ErrorDetails(type="value_error", loc=path, msg=message, input=given)
    elif isinstance(given, dict) and isinstance(read, dict):
        for name, value in given.items():
            yield from _misread_thousands(value, read.get(str(name)), (*path, name))
    elif isinstance(given, list) and isinstance(read, list):
        for index, pair in enumerate(zip(given, read, strict=False)):
            yield from _misread_thousands(*pair, (*path, index))


def unknown_variables(environ: Mapping[str, str]) -> list[str]:
    """Warnings only, because Kubernetes sets HSTAR_* variables for a service of that name."""
    known = [CONFIG_VARIABLE, *(PREFIX + name.upper() for name in Settings.model_fields)]
    strangers = [name for name in environ if name.startswith(PREFIX) and name not in known]
    return [f"{name} is not a setting{_suggestion(name, known)}" for name in strangers]


def _content_of(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None


def _settings_in(content: bytes, path: Path | None) -> dict[str, Any]:
    document = _parse(content, str(path))
    if not isinstance(document, dict | None):
        raise SettingsError(f"{path}: must hold lines of the form `name: value`")
    named = {str(name).replace("-", "_"): value for name, value in (document or {}).items()}
    if "workspaces" in named and named["workspaces"] is None:  # on a reload, this revokes every key
        named["workspaces"] = {}
    return {name: value for name, value in named.items() if value is not None}


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return load_yaml(text)
    except yaml.MarkedYAMLError as error:
        mark, problem = error.problem_mark, error.problem
        line = f", line {mark.line + 1}" if mark else ""
        if mark and mark.buffer and (found := _SYNTAX_IN_NO_BREAK_SPACE.search(mark.buffer)):
            line = f", line {len(mark.buffer[: found.end()].splitlines())}"
            problem = NO_BREAK_SPACE
        if _TAKEN_FOR_SYNTAX.search(f"{error.context} {problem}"):
            problem = "put quotes around a value that starts with * or !"
        raise SettingsError(f"{origin}{line}: {problem}") from None
    except RecursionError:
        raise SettingsError(f"{origin}: nested too deeply") from None
    except yaml.reader.ReaderError as error:
        raise SettingsError(f"{origin}: not UTF-8 text ({error.reason} at byte {error.position})") from None


def _explain(error: ErrorDetails, origins: Mapping[str, str]) -> str:
    message = error["msg"].removeprefix("Value error, ")
    if not error["loc"]:
        return message
    name, *within = map(str, error["loc"])
    if error["type"] == "extra_forbidden" and within and error["input"] is None:
        within.pop()  # this may be a value that was taken for a name
        message = "an entry has no value; put a space after each colon, and brackets around a list"
    elif error["type"] == "extra_forbidden":
        message = "no such setting" + ("" if within else _suggestion(name, list(Settings.model_fields)))
    inside = f", at {'.'.join(within)}" if within else ""
    return f"{origins.get(name, name)}{inside}: {message}"


def _suggestion(name: str, known: list[str]) -> str:
    return "".join(f" (did you mean {match}?)" for match in get_close_matches(name, known, n=1, cutoff=0.75))
