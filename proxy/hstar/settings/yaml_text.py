"""Reading YAML as it was meant.

YAML 1.1 guesses a type from a value's looks: `012345` is octal, `1.10` is 1.1, `12:30` is 750, `no` is
false and `2026-03-01` a date. Each setting knows its own type, so a value that the guess would respell
stays text.
"""

from typing import Any

import yaml

_TAG = "tag:yaml.org,2002:"
_GUESSED = {_TAG + kind for kind in ("int", "float", "bool")}
_NEVER_MEANT = {_TAG + kind for kind in ("timestamp", "value")}
_UNTYPED_SETTING = "one_of"
"""Its choices may be of any type, so there the guess is all that there is to go by."""
_CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"

NO_BREAK_SPACE = "there is a no-break space, or another that YAML takes for text; type a plain one"


class _Loader(yaml.SafeLoader):
    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._untyped: set[yaml.Node] = set()

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:  # YAML would let it replace the first in silence
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
                if key.value == _UNTYPED_SETTING and isinstance(value, yaml.SequenceNode):
                    self._untyped.update(value.value)
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if isinstance(node, yaml.ScalarNode) and not node.style and (problem := _mistyped(node.value)):
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        if node.tag in _NEVER_MEANT:
            return node.value
        try:
            value = super().construct_object(node, deep)
        except (ValueError, LookupError):
            if node.tag not in _GUESSED:
                raise
            return node.value
        if node.tag in _GUESSED and node not in self._untyped:
            return value if str(value).lower() == node.value.lower().replace("_", "") else node.value
        return value


def _mistyped(unquoted: str) -> str | None:
    """Text that has been through a word processor or a web page, and looks right."""
    if unquoted != unquoted.strip():
        return NO_BREAK_SPACE
    if len(unquoted) > 1 and unquoted[0] in _CURLY_QUOTES and unquoted[-1] in _CURLY_QUOTES:
        return "curly quotes would become part of the value; type straight ones"
    return None


def unfinished_value(text: bytes) -> str:
    """The value in which a document ends, if nothing after it shows that it is whole."""
    *tokens, end = yaml.scan(text)
    last = next((token for token in reversed(tokens) if not isinstance(token, yaml.BlockEndToken)), None)
    if isinstance(last, yaml.ScalarToken) and last.plain and last.end_mark.index == end.end_mark.index:
        return str(last.value)
    return ""


def load_yaml(text: str | bytes) -> Any:
    """Raises YAMLError or RecursionError."""
    return yaml.load(text, _Loader)
