"""Respell one nearly-JSON value, token by token, where a token can be read in only one way.

Nothing is added that the model did not write: no closing quote or bracket, no comma, no value.
A token with two readings is left as it is, so the result still fails and the model is asked.
"""

import re

STRING = r"""
      " (?: [^"\\]++ | \\. )*+ (?: " | (?: \\? \Z ) )
    | “ [^”]*+ (?: ” | (?: \Z ) )
    | (?<! \w ) ' (?: [^'\\]++ | \\. )*+ (?: ' | (?: \\? \Z ) )
"""
"""A string that is never closed runs to the end of the text, so no quote is scanned twice."""

_GAP = r"(?: \s | \\[nrt] )*+"
_TOKEN = re.compile(
    rf"""
      (?P<string> {STRING} )
    | (?P<escaped_space> \\[nrt] )
    | (?P<comma_for_nothing> [\[{{] {_GAP} , )
    | (?P<trailing_comma> , (?= {_GAP} [\]}}] ) )
    | (?P<key> \b [^\W\d]\w*+ (?= \s*+ : ) )
    | (?P<word> \w++ )
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(
    r"\\( u[0-9a-fA-F]{4} | u\{ | U[0-9a-fA-F]{8} | x[0-9a-fA-F]{2} | [0-7]{3} | e\[ | [av]\W | . )",
    re.VERBOSE | re.DOTALL,
)
"""What follows a backslash. The long forms are escapes in other languages, and may have been meant so."""
_STRAY_ESCAPE = re.compile(r"[^\"\\/bfnrt0'_$`\x00-\x1f]")
"""Follows a backslash that stands for itself. Not the marks that models escape out of habit."""

_CONTROL_CHARACTERS = {code: f"\\u{code:04x}" for code in range(0x20)} | {9: r"\t", 10: r"\n", 13: r"\r"}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}


def respell(value: str) -> str:
    literal_backslashes = _backslashes_are_literal(value)

    def spell(token: re.Match[str]) -> str:
        match token.lastgroup:
            case "string":
                return _spell_string(token[0], literal_backslashes)
            case "escaped_space":
                return " "
            case "trailing_comma":
                return ""
            case "key" if token[0] not in _PYTHON_WORDS:  # `True:` may mean "True" or "true"
                return f'"{token[0]}"'
        return _PYTHON_WORDS.get(token[0], token[0])

    return _TOKEN.sub(spell, value)


def _backslashes_are_literal(value: str) -> bool:
    r"""True of `C:\Work`. Not of `C:\Work\new`, where nobody can tell whether a newline was meant."""
    strings = (token[0] for token in _TOKEN.finditer(value) if token.lastgroup == "string")
    escapes = {escape[1] for string in strings for escape in _ESCAPE.finditer(string)} - {'"'}
    return all(map(_STRAY_ESCAPE.fullmatch, escapes))


def _spell_string(token: str, literal_backslashes: bool) -> str:
    opening, body, closing = token[0], token[1:-1], token[1:][-1:]
    if opening + closing not in ('""', "“”", "''") or (opening == "“" and ('"' in body or "“" in body)):
        return token
    if any(_has_two_readings(escape[1], opening) for escape in _ESCAPE.finditer(body)):
        return token
    if opening == "'":
        body = re.sub(r'\\.|"', lambda found: {"\\'": "'", '"': '\\"'}.get(found[0], found[0]), body)
    elif literal_backslashes:
        body = re.sub(r'\\(?!")', r"\\\\", body)
    return f'"{body.translate(_CONTROL_CHARACTERS)}"'


def _has_two_readings(escaped: str, quote: str) -> bool:
    """Before a real newline, a backslash may stay or join the lines. Before `/`, only Python keeps it."""
    return escaped < " " or (escaped == "/" and quote == "'")
