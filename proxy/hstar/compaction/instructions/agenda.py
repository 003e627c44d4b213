"""The agent's newest to-do list and plan, which it writes as the arguments of a tool call."""

import re
from collections.abc import Iterator, Sequence

from hstar.messages.actions import Action, text_at
from hstar.messages.items import Item
from hstar.messages.steps import outcomes

_TODO_TOOL = re.compile(
    r"to_?dos?(?:_?(?:write|list|update))?$|update_plan$|task_tracker$|focus_chain$", re.I
)
_PLAN_TOOL = re.compile(r"(?:exit_?plan_?mode|(?:create|submit|write|set)_?plan)$", re.I)
_TASK_TOOL = re.compile(r"task_?(?:(?P<create>create)|update)$", re.I)
_TASK_NUMBER = re.compile(r"#(\d+)")
_CLOSED = ("completed", "deleted", "cancelled")
_LOOKING = ("view", "read")


def is_agenda(action: Action) -> bool:
    return any(tool.search(action.name) for tool in (_TODO_TOOL, _PLAN_TOOL, _TASK_TOOL))


def agenda(items: Sequence[Item], start: int) -> Iterator[tuple[int, Action]]:
    """The calls that together say what is left to do, newest first."""
    has_list = has_plan = False
    closed: set[str] = set()
    for index in reversed(range(start, len(items))):
        for action, result in reversed(outcomes(items, index)):
            # Cline hands its list along with any call.
            if progress := tuple(each for each in action.arguments if each.name == "task_progress"):
                if not has_list:
                    yield index, action._replace(arguments=progress)
                has_list = True
                continue
            if not is_agenda(action):
                continue
            given = {each.name: text_at(items[index].parts, each.value) for each in action.arguments}
            answer = "" if result is None else items[result].text
            if task := _TASK_TOOL.search(action.name):
                number = _TASK_NUMBER.search(answer)
                if given.get("status") in _CLOSED:
                    closed.add(given.get("taskId", ""))
                elif task["create"] and not (number and number[1] in closed):
                    yield index, action
            elif not given or any(value in _LOOKING for value in given.values()):
                continue
            elif _PLAN_TOOL.search(action.name):
                # Some clients repeat an approved plan in the result, which is kept as the user's answer.
                if not has_plan and max(given.values(), key=len).strip() not in answer:
                    yield index, action
                has_plan = True
            elif not has_list:
                has_list = given.get("merge") != "true"  # a merge holds only the items that changed
                yield index, action
