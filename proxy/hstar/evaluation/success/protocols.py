"""How a command and its output are written in a conversation: as a tool call, or as text."""

import re
from abc import ABC, abstractmethod

import orjson

from hstar.dialects.base import Reply
from hstar.jsonio import Json
from hstar.messages.actions import after_thinking

_FENCED = re.compile(r"```(?:bash|sh|shell)[ \t\r]*\n\s*+(?:#[^\n]*\n\s*+)*+([^\n`]+)")
"""A block with no language is how a model quotes."""
_UNPARSED_CALL = re.compile(
    r'\{"name": ?"bash", ?"arguments": ?\{"command": ?"((?:[^"\\\0-\x1f]|\\["\\/nt])*)"\}\}'
)
"""A small model may garble the tag before its call. That says nothing about what it remembers."""


class Protocol(ABC):
    instruction: str
    """What the system prompt says about giving a command."""
    tools: list[Json] | None = None

    @abstractmethod
    def step(self, number: int, prose: str, command: str, output: str) -> list[Json]:
        """The assistant's message, and the one that answers it."""

    @abstractmethod
    def read(self, reply: Reply) -> tuple[str, str | None]:
        """A reply's prose, and its first command if it has one."""


class ToolCalls(Protocol):
    instruction = "Run one command at a time, with the bash tool."

    def __init__(self) -> None:
        schema = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
        function = {"name": "bash", "description": "Run one command.", "parameters": schema}
        self.tools = [{"type": "function", "function": function}]

    def step(self, number: int, prose: str, command: str, output: str) -> list[Json]:
        function = {"name": "bash", "arguments": orjson.dumps({"command": command}).decode()}
        call = {"id": f"call{number:05}", "type": "function", "function": function}
        return [
            {"role": "assistant", "content": prose, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": output},
        ]

    def read(self, reply: Reply) -> tuple[str, str | None]:
        prose = _prose(reply)
        if reply.calls:
            return prose, dict(reply.calls[0].fields).get("command", "")
        call = _UNPARSED_CALL.search(prose)
        return (prose[: call.start()].strip(), orjson.loads(f'"{call[1]}"')) if call else (prose, None)


class FencedText(Protocol):
    instruction = "To run a command, end your reply with it in a bash code block."

    def step(self, number: int, prose: str, command: str, output: str) -> list[Json]:
        return [
            {"role": "assistant", "content": f"{prose}\n```bash\n{command}\n```".lstrip()},
            {"role": "user", "content": f"Observation:\n{output}"},
        ]

    def read(self, reply: Reply) -> tuple[str, str | None]:
        prose = _prose(reply)
        fenced = _FENCED.search(prose)
        return (prose[: fenced.start()].strip(), fenced[1].strip()) if fenced else (prose, None)


def _prose(reply: Reply) -> str:
    return reply.text[after_thinking(reply.text) :]


PROTOCOLS: dict[str, Protocol] = {"tools": ToolCalls(), "text": FencedText()}
