"""What went wrong in a job, judged from what the client sent and the prompts that the server made."""

from collections.abc import Iterator
from itertools import pairwise
from os.path import commonprefix

from scripts.clients.model import Body, prompt_of
from scripts.templates.jobs import EDITED, LOOKED_UP, NEW, replies
from scripts.templates.sitting import Sitting, Turn

CUE_CHARS = 60
"""A prompt ends with the template's cue to the model, which the next prompt need not repeat."""


def faults_of(sitting: Sitting) -> Iterator[str]:
    turns, expected = sitting.turns, len(replies(sitting.name, sitting.work))
    if any(sitting.exit_statuses):
        yield f"the client's exit statuses were {sitting.exit_statuses}"
    if refused := [status for status in sitting.statuses if status != 200]:
        yield f"{len(refused)} requests were refused, the first with {refused[0]}"
    if len(turns) != expected:
        yield f"there were {len(turns)} turns, not {expected}"
    if NEW not in (sitting.work / EDITED).read_text():
        yield "the edit was not made"
    if not any(LOOKED_UP in turn.prompt for turn in turns):
        yield "the MCP tool was not called"
    if not any(turn.action == "compact" for turn in turns):
        yield "nothing was compacted"
    for number, turn in enumerate(turns):
        if missing := sum(not _holds(turn.prompt, text) for text in system_texts(turn.sent)):
            yield f"turn {number}: the prompt lacks {missing} system messages"
        if names := [name for name in tool_names(turn.sent) if not _offers(turn, name)]:
            yield f"turn {number}: the prompt lacks the tools {', '.join(names)}"
    for number, (earlier, turn) in enumerate(pairwise(turns), 1):
        if should_extend(earlier, turn) and not extends(earlier, turn):
            if not prompt_of(turn.forwarded).startswith(prompt_of(earlier.forwarded)):
                yield f"turn {number}: hstar changed what it had forwarded"
            elif not follows_a_final_reply(earlier, sitting):
                yield f"turn {number}: the prompt does not extend the last"


def should_extend(earlier: Turn, turn: Turn) -> bool:
    return turn.action != "compact" and prompt_of(turn.sent).startswith(prompt_of(earlier.sent))


def extends(earlier: Turn, turn: Turn) -> bool:
    return len(commonprefix([earlier.prompt, turn.prompt])) >= len(earlier.prompt) - CUE_CHARS  # noqa: RUF071


def follows_a_final_reply(earlier: Turn, sitting: Sitting) -> bool:
    """Then a thinking template drops the reasoning of the finished turn, with or without hstar."""
    script = zip(sitting.turns, replies(sitting.name, sitting.work), strict=False)
    return any(turn is earlier and not said.tool for turn, said in script)


def system_texts(body: Body) -> list[str]:
    messages = body.get("messages") or body["input"]
    contents = [each["content"] for each in messages if each.get("role") in ("system", "developer")]
    parts = (
        part
        for content in (body.get("system"), body.get("instructions"), *contents)
        for part in ([{"text": content}] if isinstance(content, str) else content or ())
    )
    return [part["text"] for part in parts if "text" in part]


def tool_names(body: Body) -> list[str]:
    tools = [tool for each in body["tools"] for tool in each.get("tools") or [each.get("function", each)]]
    return [tool["name"] for tool in tools if not tool.get("defer_loading")]


def _holds(prompt: str, text: str) -> bool:
    """A template may write a tool's result, and so what is folded into one, as a JSON string."""
    return _letters(text) in _letters(prompt)


def _offers(turn: Turn, name: str) -> bool:
    """By its name and by the start of its description, since system text names tools too."""
    tools = [
        tool for each in turn.sent["tools"] for tool in each.get("tools") or [each.get("function", each)]
    ]
    description = next(tool.get("description", "") for tool in tools if tool["name"] == name)
    return name in turn.prompt and _holds(turn.prompt, description.strip().partition("\n")[0])


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.replace("\\n", "").replace("\\t", "")))
