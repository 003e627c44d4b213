"""A tool in two parts: its lean form, and the manual that makes up the difference."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from hstar.dialects.fit.schema_limits import LISTS, MAPS, MAX_DEPTH
from hstar.dialects.preamble import Tool, ToolKeys
from hstar.jsonio import Json
from hstar.messages.items import estimate_tokens
from hstar.preamble.gist import gist, is_english

LEAST_SAVING = 20
"""Tokens. Less is not worth a manual."""
MOST_REMEMBERED = 1024

_NESTED = ("items", "additionalProperties")
_UNREAD = ("title", "$schema")


class Split(NamedTuple):
    lean: Tool
    manual: str


def split(tool: Tool) -> Split | None:
    """None for a tool that stays whole. Without a schema, say, its prose is all that tells how to call it."""
    if not tool.name or tool.kind not in ("function", "custom") or tool.schema is None:
        return None
    return _split(orjson.dumps(tool.declared), tool.keys)


@lru_cache(MOST_REMEMBERED)
def _split(declared: bytes, keys: ToolKeys) -> Split | None:
    tool, said = Tool(orjson.loads(declared), keys), list[tuple[str, str]]()
    schema = _bare(tool.schema, (), said)
    lean = tool.described(gist(tool.description, opening=True)).with_schema(schema)
    saving = estimate_tokens(declared.decode()) - estimate_tokens(orjson.dumps(lean.declared).decode())
    if saving < LEAST_SAVING or not is_english(" ".join([tool.description, *(text for _, text in said)])):
        return None
    parameters = [f"- {path}: {text}" if path else text for path, text in said]
    return Split(lean, "\n".join([tool.description.strip(), *(["Parameters:"] if said else []), *parameters]))


def _bare(node: Any, path: tuple[str, ...], said: list[tuple[str, str]], depth: int = 0) -> Any:
    """A schema without its prose, which is added to `said`. Only schemas are entered, never a value."""
    if type(node) is list:
        return [_bare(each, path, said, depth + 1) for each in node]
    if type(node) is not dict or depth > MAX_DEPTH:
        return node
    # Some builds of llama.cpp read an empty schema as "any object".
    if node.keys() <= {"description", *_UNREAD}:
        return node
    return dict(_bare_keywords(node, path, said, depth + 1))


def _bare_keywords(
    node: Json, path: tuple[str, ...], said: list[tuple[str, str]], depth: int
) -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if key == "description" and type(value) is str:
            said.append((".".join(path), value))
            if warnings := gist(value, opening=False):
                yield key, warnings
        elif key in MAPS and type(value) is dict:
            yield key, {name: _bare(each, (*path, name), said, depth) for name, each in value.items()}
        elif key in LISTS or key in _NESTED:
            yield key, _bare(value, path, said, depth)
        elif not (key in _UNREAD and type(value) is str):
            yield key, value
