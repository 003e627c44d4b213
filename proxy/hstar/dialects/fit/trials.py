"""Small requests that show whether a server takes a form whole."""

from collections.abc import Sequence

from hstar.dialects.base import Dialect
from hstar.dialects.fit.forms import Form
from hstar.jsonio import Json
from hstar.messages.items import Role

SHORT, LONG = "apple", "apple " * 60
LEAST_GROWTH = 30
"""Tokens by which LONG in place of SHORT lengthens a prompt that holds it, with any tokenizer."""

_ROLES = {
    Form.FIRST_DEVELOPER: ("developer", "user"),
    Form.SECOND_SYSTEM: ("system", "system", "user"),
    Form.SECOND_DEVELOPER: ("system", "developer", "user"),
    Form.LATER_SYSTEM: ("system", "user", "assistant", "user", "system"),
    Form.LATER_DEVELOPER: ("system", "user", "assistant", "user", "developer"),
}


def numbered_messages(form: Form) -> list[Json]:
    """Chat messages in this form, for a server that can show its prompt. None if the form is a tool's."""
    return [{"role": role, "content": f"Line {at}."} for at, role in enumerate(_ROLES.get(form, ()))]


def shows_in_order(prompt: str, messages: Sequence[Json]) -> bool:
    places = [prompt.find(message["content"]) for message in messages]
    return min(places) >= 0 and places == sorted(places)


def trial(dialect: Dialect, like: Json, form: Form, text: str, greeting: str) -> Json:
    """A request for one token, which holds the text in this form and nowhere else."""
    body = dialect.with_output_cap(dialect.question(like, greeting), 1)
    hello = dialect.message(Role.USER, greeting)
    if form is Form.NAMESPACE_TOOL:
        member = {"type": "function", "name": "b", "description": text, "parameters": {"type": "object"}}
        return body | {"tools": [{"type": "namespace", "name": "a", "description": "A", "tools": [member]}]}
    if form is Form.CUSTOM_TOOL:
        call = {"type": "custom_tool_call", "call_id": "call00001", "name": "a", "input": "Hi"}
        result = {"type": "custom_tool_call_output", "call_id": "call00001", "output": "Hi"}
        tools = [{"type": "custom", "name": "a", "description": text}]
        return dialect.with_messages(body, [hello, call, result]) | {"tools": tools}
    roles = _ROLES[form]
    tried = max(at for at, role in enumerate(roles) if role in ("system", "developer"))
    messages = [
        hello | {"role": role, "content": text if at == tried else greeting} for at, role in enumerate(roles)
    ]
    return dialect.with_messages(body, messages)
