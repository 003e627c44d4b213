"""A preamble in the chat form that llama-server turns it into, since it renders no other on request."""

import re

from hstar.dialects.base import Dialect
from hstar.dialects.preamble import Preamble
from hstar.dialects.registry import CHAT, MESSAGES, RESPONSES
from hstar.dialects.shapes import only, string, without
from hstar.jsonio import Json

_BILLING_STAMP = re.compile(r"\A(x-anthropic-billing-header:.*?cch=).{5};")


def preamble_as_chat(dialect: Dialect, body: Json) -> Json | None:
    """A chat body with no history. The order of keys matters, because it reaches the prompt."""
    preamble = dialect.read(body).preamble
    if dialect is CHAT:
        return body | {"messages": preamble.messages}
    if dialect is MESSAGES:
        return only(body, "chat_template_kwargs") | _of_messages(preamble)
    if dialect is RESPONSES:
        effort = string(body, "reasoning", "effort")
        options = only(body, "chat_template_kwargs", "parallel_tool_calls")
        return options | ({"reasoning_effort": effort} if effort else {}) | _of_responses(preamble)
    return None


def _of_messages(preamble: Preamble) -> Json:
    system = preamble.system
    text = "".join(string(block, "text") for block in system) if isinstance(system, list) else system
    first = [] if text is None else [{"role": "system", "content": _BILLING_STAMP.sub(r"\1fffff;", text)}]
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.schema or {}}
        for tool in preamble.tools
    ]
    return _chat([*first, *preamble.messages], functions)


def _of_responses(preamble: Preamble) -> Json:
    messages = [] if preamble.system is None else [{"role": "system", "content": preamble.system}]
    for message in preamble.messages:
        content = message.get("content")
        texts = [string(part, "text") for part in content] if isinstance(content, list) else [content]
        parts = [{"type": "text", "text": text} for text in texts]
        messages.append({"role": message["role"], "content": parts})
    functions = [
        without(tool.declared, "type") | {"strict": tool.declared.get("strict", True)}
        for tool in preamble.tools
        if string(tool.declared, "type") == "function"
    ]
    return _chat(messages, functions)


def _chat(messages: list[Json], functions: list[Json]) -> Json:
    tools = [{"type": "function", "function": each} for each in functions]
    return {"messages": messages} | ({"tools": tools} if tools else {})
