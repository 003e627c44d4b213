"""The forms of request that not every server takes, and how to tell that a server lacks one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum

from hstar.adaptations import Adaptation, Support
from hstar.dialects.base import Dialect, Request
from hstar.dialects.fit.schemas import blames_schema
from hstar.dialects.preamble import is_system_text
from hstar.jsonio import Json
from hstar.messages.items import Role

CUSTOM_ENTRIES = ("custom_tool_call", "custom_tool_call_output")

_OF_ORDER = re.compile(rb"alternat|consecutive|successive|after role|role order", re.IGNORECASE)
_OF_ROLES = re.compile(rb"system|developer|\broles?\b", re.IGNORECASE)
_OF_TOOL_TYPES = re.compile(rb"custom|namespace|type of 'item'|(?:tool|item)s?\W.{0,20}type", re.IGNORECASE)

SHORT, LONG = "apple", "apple " * 60
LEAST_GROWTH = 30
"""Tokens by which LONG in place of SHORT lengthens a prompt that holds it, with any tokenizer."""


class Form(StrEnum):
    FIRST_DEVELOPER = "first developer"
    SECOND_SYSTEM = "second system"
    SECOND_DEVELOPER = "second developer"
    LATER_SYSTEM = "later system"
    LATER_DEVELOPER = "later developer"
    NAMESPACE_TOOL = "namespace tool"
    CUSTOM_TOOL = "custom tool"
    REPEATED_ROLE = "repeated role"
    ANY_SCHEMA = "any schema"
    TOKEN_COUNT = "token count"

    @property
    def adaptation(self) -> Adaptation:
        """What is done where a server lacks it."""
        return _ADAPTATIONS.get(self, Adaptation.SYSTEM_MESSAGES)

    def key(self, dialect: str) -> str:
        """Its name in a profile. A server reads each dialect with other code."""
        return f"{dialect}: {self}"


_ADAPTATIONS = {
    Form.NAMESPACE_TOOL: Adaptation.FUNCTION_TOOLS,
    Form.CUSTOM_TOOL: Adaptation.FUNCTION_TOOLS,
    Form.REPEATED_ROLE: Adaptation.ALTERNATION,
    Form.ANY_SCHEMA: Adaptation.SCHEMAS,
    Form.TOKEN_COUNT: Adaptation.TOKEN_COUNT,
}
_ROLES = {
    Form.FIRST_DEVELOPER: ("developer", "user"),
    Form.SECOND_SYSTEM: ("system", "system", "user"),
    Form.SECOND_DEVELOPER: ("system", "developer", "user"),
    Form.LATER_SYSTEM: ("system", "user", "assistant", "user", "system"),
    Form.LATER_DEVELOPER: ("system", "user", "assistant", "user", "developer"),
}


def adaptations_for(support: Mapping[str, Support]) -> set[Adaptation]:
    """Those that a profile calls for, in any dialect."""
    lacking = {key.partition(": ")[2] for key, known in support.items() if known is not Support.WHOLE}
    return {form.adaptation for form in Form if form in lacking}


def droppable_forms(request: Request) -> set[Form]:
    """The request's forms that a server may leave out without a word, and so has to be asked about."""
    history = request.history
    found = leading_forms(request) | {later_form(each) for each in history if is_system_text(each)}
    if "input" not in request.body:  # only Responses has the others, though chat uses the same words
        return found
    tools = request.preamble.tools
    kinds = {each.kind for tool in tools for each in (tool, *tool.members)}
    if "namespace" in kinds or any(entry.get("namespace") for entry in history):
        found.add(Form.NAMESPACE_TOOL)
    if "custom" in kinds or any(entry.get("type") in CUSTOM_ENTRIES for entry in history):
        found.add(Form.CUSTOM_TOOL)
    return found


def leading_forms(request: Request) -> set[Form]:
    messages = filter(is_system_text, request.preamble.messages)
    roles = ["system"] * bool(request.preamble.system) + [each["role"] for each in messages]
    first = {Form.FIRST_DEVELOPER} if roles[:1] == ["developer"] else set()
    return first | {Form(f"second {role}") for role in roles[1:]}


def later_form(system_message: Json) -> Form:
    return Form(f"later {system_message['role']}")


def suspects(request: Request, complaint: bytes) -> Iterator[set[Form]]:
    """The forms that a refusal may be about, the likeliest first."""
    if _OF_ORDER.search(complaint):
        yield {Form.REPEATED_ROLE}
    for wording, adaptation in (
        (_OF_ROLES, Adaptation.SYSTEM_MESSAGES),
        (_OF_TOOL_TYPES, Adaptation.FUNCTION_TOOLS),
    ):
        if wording.search(complaint):
            yield {form for form in droppable_forms(request) if form.adaptation is adaptation}
    if blames_schema(complaint):
        yield {Form.ANY_SCHEMA}


# Small requests that show whether a server takes a form whole.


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
