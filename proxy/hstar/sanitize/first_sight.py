"""Rewrites that depend on one item alone, so they repeat on every turn and the prefix cache survives."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hstar.messages.items import Item, Role
from hstar.sanitize.python import syntax_error_unless_fragment
from hstar.sanitize.text import clean, without_blank_lines

TRUNCATED = "[truncated]"

_INDENTED_CODE = re.compile(r"\n(?:\t|  )[ \t]*+(?![-*+] |\d+[.)] )\S")
"""An indented line that is no list item."""


@dataclass(frozen=True)
class FirstSight:
    tool_result_chars: int | None = None
    tool_result_chars_by_tool: Mapping[str, int] = field(default_factory=dict)
    check_python: bool = False
    drop_blank_lines: bool = False

    @property
    def active(self) -> bool:
        caps = self.tool_result_chars is not None or bool(self.tool_result_chars_by_tool)
        return caps or self.check_python or self.drop_blank_lines

    def apply(self, item: Item, tool_name: str) -> Item:
        """The item as it is forwarded: the same object if no rule changes it."""
        if not item.editable:
            return item
        text = item.text
        if self.check_python or self.drop_blank_lines:
            check = syntax_error_unless_fragment if self.check_python else None
            cleaned, _ = clean(text, check, _tidy_unless_code if self.drop_blank_lines else str)
            text = cleaned if cleaned.strip() else text  # some servers refuse an empty message
        cap = self.tool_result_chars_by_tool.get(tool_name, self.tool_result_chars)
        if item.role is Role.TOOL and cap is not None and len(text) > cap:
            text = text[:cap] + TRUNCATED
        return item if text == item.text else replace(item, text=text)


def _tidy_unless_code(prose: str) -> str:
    """An agent reads files without fences, and its edits must quote them exactly."""
    return prose if _INDENTED_CODE.search(prose) else without_blank_lines(prose)
