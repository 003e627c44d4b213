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


def load_yaml(text: str | bytes) -> Any:
    """Raises YAMLError or RecursionError."""
    return yaml.load(text, _Loader)
