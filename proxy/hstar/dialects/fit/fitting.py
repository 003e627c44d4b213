"""A body in the forms that a server takes. Whatever it takes as it is stays the client's own object."""

from collections.abc import Set
from dataclasses import dataclass, replace

from hstar.adaptations import Adaptation
from hstar.dialects.base import Dialect
from hstar.dialects.fit.alternation import alternating
from hstar.dialects.fit.forms import Form, droppable_forms, leading_forms
from hstar.dialects.fit.functions import StandIns
from hstar.dialects.fit.schemas import loosened
from hstar.dialects.fit.system import folded, with_one_system_text
from hstar.dialects.preamble import Tool
from hstar.jsonio import Json


@dataclass(frozen=True, slots=True)
class Fitted:
    body: Json
    adaptations: tuple[Adaptation, ...] = ()
    """Those that changed it."""
    stand_ins: StandIns | None = None
    """By which the reply's calls are to be turned back."""


def fit(dialect: Dialect, body: Json, lacking: Set[Form]) -> Fitted:
    if not lacking:
        return Fitted(body)
    request, made, stand_ins = dialect.read(body), [], None
    preamble, history = request.preamble, request.history
    called_for = {form.adaptation for form in droppable_forms(request) & lacking}

    if Adaptation.FUNCTION_TOOLS in called_for:
        made.append(Adaptation.FUNCTION_TOOLS)
        stand_ins = StandIns(request)
        preamble, history = stand_ins.preamble(preamble), [*map(stand_ins.entry, history)]
        if "tool_choice" in body:
            body = body | {"tool_choice": stand_ins.tool_choice(body["tool_choice"])}
    if Adaptation.SYSTEM_MESSAGES in called_for:
        made.append(Adaptation.SYSTEM_MESSAGES)
        history = folded(dialect, history, lacking)
        if leading_forms(request) & lacking:
            preamble = with_one_system_text(dialect, preamble)
    if Form.REPEATED_ROLE in lacking and (turns := alternating(dialect, history)) is not history:
        made.append(Adaptation.ALTERNATION)
        history = turns
    if Form.ANY_SCHEMA in lacking and (tools := tuple(map(_loosened, preamble.tools))) != preamble.tools:
        made.append(Adaptation.SCHEMAS)
        preamble = replace(preamble, tools=tools)
    return (
        Fitted(dialect.with_prompt(body, preamble, history), tuple(made), stand_ins) if made else Fitted(body)
    )


def _loosened(tool: Tool) -> Tool:
    return tool if tool.schema is None else tool.with_schema(loosened(tool.schema))
