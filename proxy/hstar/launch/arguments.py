"""What the user has asked of a client on its command line."""

from collections.abc import Sequence
from itertools import zip_longest


def value_of(arguments: Sequence[str], *spellings: str) -> str | None:
    """The last that a flag is given, as `--flag value` or `--flag=value`."""
    found = None
    for argument, following in zip_longest(arguments, arguments[1:]):
        flag, joined, value = argument.partition("=")
        if flag in spellings:
            found = value if joined else following
    return found
