"""Which tool call a streamed delta belongs to.

By the specification the index says so. But some servers give every call the same index, or none, and
others give every delta of one call a new id. So within an index, the arguments decide: a call goes on
for as long as its JSON is open.
"""

import re

from hstar.dialects.shapes import dig
from hstar.jsonio import Json

_STRUCTURE = re.compile(r'[\\"{}\[\]]')


class _Arguments:
    """Follows the brackets of JSON that arrives in pieces, reading each piece once."""

    def __init__(self) -> None:
        self.begun = self.closed = False
        self._depth, self._in_string, self._escaped = 0, False, -1

    def add(self, piece: str) -> None:
        self.begun |= bool(piece.strip())
        for mark in _STRUCTURE.finditer(piece):
            if mark.start() == self._escaped:
                continue
            if mark[0] == "\\":
                self._escaped = mark.end()
            elif mark[0] == '"':
                self._in_string = not self._in_string
            elif not self._in_string:
                self._depth += 1 if mark[0] in "{[" else -1
                self.closed = self._depth <= 0
        self._escaped -= len(piece)


class _Call:
    def __init__(self) -> None:
        self.fields: Json = {}
        self.id = self._name = ""
        self._arguments = _Arguments()
        self._past_name = False

    def add(self, delta: Json) -> None:
        self.id = self.id or dig(delta, str, "id") or ""
        self._name = dig(delta, str, "function", "name") or self._name
        if (piece := dig(delta, str, "function", "arguments")) is not None:
            self._past_name = True
            self._arguments.add(piece)

    def ends_before(self, delta: Json) -> bool:
        call_id, name = dig(delta, str, "id"), dig(delta, str, "function", "name")
        new_id = bool(call_id and self.id and call_id != self.id)
        if "custom" in delta or dig(delta, dict, "function", "arguments") is not None:
            return new_id  # there is no JSON text to follow
        piece = (dig(delta, str, "function", "arguments") or "").strip()
        if self._arguments.closed:
            return bool(name or piece) if new_id else bool(name and piece and not call_id)
        # The call before was left empty or unfinished, unless this only repeats its name.
        repeats = name == self._name and bool(piece or self._arguments.begun)
        return new_id and bool(name) and self._past_name and not repeats


class CallDeltas:
    """The calls of one choice, as they arrive."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}
        self._by_id: dict[tuple[int | None, str | None], _Call] = {}

    def place(self, delta: Json) -> Json:
        """The fields of the call that this delta is to be merged into."""
        index = dig(delta, int, "index")
        call = self._by_id.get((index, dig(delta, str, "id"))) or self._by_index.get(index)
        if call is None or call.ends_before(delta):
            self._calls.append(call := _Call())
        call.add(delta)
        self._by_index[index] = self._by_index[None] = call
        if call.id:
            self._by_id[index, call.id] = call
        return call.fields

    def calls(self) -> list[Json]:
        """Each under the first id that it was given."""
        return [call.fields | {"id": call.id} if call.id else call.fields for call in self._calls]
