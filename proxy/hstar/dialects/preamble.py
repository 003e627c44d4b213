"""The system text and the tools of a request. Each part keeps the form that it came in."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import orjson

from hstar.dialects.content import read_content
from hstar.dialects.shapes import dig, objects
from hstar.jsonio import Json
from hstar.messages.items import Item, Role, estimate_tokens

SYSTEM_ROLES = ("system", "developer")


class ToolKeys(NamedTuple):
    """Where a dialect keeps the parts of a tool."""

    schema: str
    wrapper: str | None = None


class Tool(NamedTuple):
    declared: Any
    keys: ToolKeys

    @property
    def name(self) -> str:
        return dig(self._unwrapped, str, "name") or ""

    @property
    def description(self) -> str:
        return dig(self._unwrapped, str, "description") or ""

    @property
    def schema(self) -> Json | None:
        return dig(self._unwrapped, dict, self.keys.schema)

    @property
    def kind(self) -> str:
        return dig(self.declared, str, "type") or "function"

    @property
    def members(self) -> list["Tool"]:
        """The tools in a namespace."""
        return [Tool(member, self.keys) for member in objects(self.declared, "tools")]

    def with_schema(self, schema: Json) -> "Tool":
        return self._with({self.keys.schema: schema})

    def described(self, description: str) -> "Tool":
        return self if description == self.description else self._with({"description": description})

    def _with(self, changes: Json) -> "Tool":
        fields, wrapper = self._unwrapped | changes, self.keys.wrapper
        return self._replace(declared=self.declared | {wrapper: fields} if wrapper else fields)

    @property
    def _unwrapped(self) -> Any:
        return dig(self.declared, dict, self.keys.wrapper) if self.keys.wrapper else self.declared


@dataclass(frozen=True, eq=False)
class Preamble:
    """Clients vary it from turn to turn, so it is no part of what a plan is made of."""

    system: str | list[Json] | None = None
    """The system text, in a dialect that has a field for it."""
    messages: list[Json] = field(default_factory=list)
    """The system messages that stand before all others."""
    tools: tuple[Tool, ...] = ()

    def __eq__(self, other: object) -> bool:
        """As a server's cache sees it: the order of a tool's keys reaches the prompt."""
        if not isinstance(other, Preamble):
            return NotImplemented
        return self is other or (
            (self.system, self.messages, self._spelled_tools)
            == (other.system, other.messages, other._spelled_tools)
        )

    @cached_property
    def _spelled_tools(self) -> bytes:
        return orjson.dumps([tool.declared for tool in self.tools]) if self.tools else b""

    @property
    def texts(self) -> list[str]:
        """All the system text, in order."""
        contents = (self.system, *(message.get("content") for message in self.messages))
        return [text for content in contents if (text := read_content(content, "system")[0])]

    @cached_property
    def text(self) -> str:
        return "\n".join(self.texts)

    @cached_property
    def tool_names(self) -> tuple[str, ...]:
        return tuple(tool.name for tool in self.tools)

    @cached_property
    def functions(self) -> list[Tool]:
        """The tools that can be called: a namespace's members stand in its place."""
        return [each for tool in self.tools for each in tool.members or [tool]]

    @cached_property
    def size(self) -> int:
        """Estimated tokens, before calibration."""
        fields = (self.system, [tool.declared for tool in self.tools])
        contents = (read_content(message.get("content"), "system") for message in self.messages)
        return sum(estimate_tokens(orjson.dumps(each).decode()) for each in fields if each) + sum(
            Item(Role.SYSTEM, text, attachments=attachments).size for text, attachments in contents
        )


def is_system(message: Any) -> bool:
    return type(message) is dict and message.get("role") in SYSTEM_ROLES


def is_system_text(message: Json) -> bool:
    """Codex also sends tools in the developer's role, as an entry of another type."""
    return is_system(message) and message.get("type") in (None, "message")
