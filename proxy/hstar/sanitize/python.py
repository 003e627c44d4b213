"""Whether a block of Python parses, by the grammar of the Python that runs hstar. Nothing is ever run."""

import ast
import re
import warnings
from threading import Lock

from cachetools import LRUCache, cached

MAX_CHARS = 100_000
"""Parsing takes a few hundred times a block's size in memory, so a longer block goes unchecked."""

_FILE_NAME = "<sanitized block>"
_NOT_A_PROGRAM = re.compile(
    r"""
      ^[ \t]*+ (?: >>> | >\  | In\ \[\d++\]: | Traceback\ \( | File\ " | \$\  )  # a transcript
    | ^(?: @@ | [+-] | <{7} | ={7} | diff\ - )                                   # a diff
    | ^[ \t]*+ (?: \d++ [:|\t→] | [\w./-]+? \.py: )                              # a listing or a search
    | (?: ^ | [#(\[,] ) [ \t]*+ (?: \.\.\. | … )                                 # something left out
    """,
    re.VERBOSE | re.MULTILINE,
)
_STARTS_MIDWAY = re.compile(r"(?:[ \t]*+(?:#.*+)?\r?\n)*(?:[ \t)\]}]|(?:elif|else|except|finally|case)\b)")

# Such as "invalid escape sequence": they would fill stderr, or count as errors under `-W error`.
warnings.filterwarnings("ignore", module=_FILE_NAME)


def syntax_error(code: str) -> str | None:
    error = _parse(code)
    return f"SyntaxError at line {error.lineno or 1}: {error.msg}" if error else None


# A client sends the same blocks on every turn. The key is a hash, so that the cache holds no code.
@cached(LRUCache(maxsize=1024), key=lambda code: hash(code), lock=Lock())
def syntax_error_unless_fragment(code: str) -> str | None:
    """Forgives what was never meant as a whole program: an excerpt, a diff or a transcript."""
    error = _parse(code)
    if error is None or _STARTS_MIDWAY.match(code) or _NOT_A_PROGRAM.search(code):
        return None
    ends_on_a_header = isinstance(error, IndentationError) and code.rstrip().endswith(":")
    return None if ends_on_a_header else syntax_error(code)


def _parse(code: str) -> SyntaxError | None:
    if len(code) > MAX_CHARS:
        return None
    if "\0" in code:  # some versions of Python raise ValueError for it
        line = code.count("\n", 0, code.index("\0")) + 1
        return SyntaxError("source code cannot contain null bytes", (_FILE_NAME, line, 0, ""))
    try:
        ast.parse(code, _FILE_NAME)
    except SyntaxError as error:
        return error.with_traceback(None)  # or a cycle keeps every caller's data alive
    except (RecursionError, MemoryError, ValueError):  # the parser gave up, which proves nothing
        pass
    return None
