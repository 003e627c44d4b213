"""Find the one value in an output that wraps it in thoughts, fences or prose.

The danger is to hand back a piece: the inner object of a document that was cut off, or the first
half of one that closed a brace too early. So the text is read once from the left, each bracket is
followed to its partner, and only outermost spans count. One that never closes means that the
output stopped early, and prose that looks like the remains of JSON means that none is chosen.
"""

import re
from dataclasses import dataclass

from hstar.repair.spelling import STRING

_THOUGHT_START = re.compile(r"<(think|thinking|reasoning)>")
_THOUGHT_END = "</think>"
_FENCE_START = re.compile(r"`{3,}+[\w-]*+\s*+")
_PROSE_TOKEN = re.compile(rf"[\[{{]|{_THOUGHT_END}")
_VALUE_TOKEN = re.compile(rf"{STRING} | [\[\]{{}}]", re.VERBOSE | re.DOTALL)
_WHOLE_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_FENCED_SCALAR = re.compile(r"(?<=\s)([\w.+-]++)\s*+`{3,}+\Z")
_ASIDE = re.compile(r"""[\[{][^\[\]{}"'“:,]*+[\]}]""")
"""A citation, a link's text or a placeholder: `[2]`, `[docs]`, `{name}`."""
_CITATION = re.compile(r"\[\d++\]")
_STRAY_BRACE = re.compile(r"""(?<=[\w:] )\{(?=\w)[^\[\]{}"'“,]*+(?=[\[{])""")
_REMAINS = re.compile(r"""[\]}]|["”']\s*+:""")
_WRAPPING = re.compile(r"\s*+(?:`{3,}+[\w-]*+\s*+)?")
_PARTNER = {"{": "}", "[": "]"}

Span = tuple[int, int]


class Unterminated(Exception):
    """The output stops inside a value or a thought."""


class Ambiguous(Exception):
    """Choosing a value would be a guess."""


@dataclass(frozen=True)
class Found:
    value: str
    amid_prose: bool


def extract(output: str) -> Found | None:
    """The value that the output holds, or None if it holds none. Raises Unterminated or Ambiguous."""
    text = _after_thought(output.removeprefix("\ufeff").strip())
    start = fence.end() if (fence := _FENCE_START.match(text)) else 0
    if start and start == len(text) and text.count("```") == 1:
        raise Unterminated
    if scalar := _FENCED_SCALAR.match(text, start):
        return Found(scalar[1], amid_prose=False)
    start, spans = _outermost_spans(text, start)
    answers = [span for span in spans if not _is_aside(text, span)]
    if not answers:
        return None
    if len({text[first:last] for first, last in answers}) > 1:
        raise Ambiguous(f"the output holds {len(answers)} values where one was expected")
    edges = [start, *(edge for span in spans for edge in span), len(text)]
    prose = [text[first:last] for first, last in zip(edges[::2], edges[1::2], strict=True)]
    if any(map(_is_remains_of_json, prose)):
        raise Ambiguous("part of the JSON lies outside its outermost brackets")
    first, last = answers[0]
    if text[first] == '"' and not all(map(_WRAPPING.fullmatch, prose)):
        raise Ambiguous("the string may be all of the output, or only its quoted part")
    if (
        text[first] == "["
        and not _has_own_line(text, answers[0])
        and _CITATION.match(text, spans[0][0], first)
    ):
        raise Ambiguous("the first array may be the answer, or a citation")
    return Found(text[first:last], amid_prose=len(spans) > 1 or not all(map(_WRAPPING.fullmatch, prose)))


def _after_thought(text: str) -> str:
    if not (thought := _THOUGHT_START.match(text)):
        return text
    _, closed, answer = text.partition(f"</{thought[1]}>")
    if not closed:
        raise Unterminated
    return answer.lstrip()


def _outermost_spans(text: str, start: int) -> tuple[int, list[Span]]:
    """The spans, and where the answer starts: some templates open a thought that the output only closes."""
    spans: list[Span] = []
    position = start
    if text.startswith('"', start):
        if not (string := _WHOLE_STRING.match(text, start)):
            raise Unterminated
        spans, position = [string.span()], string.end()
    while token := _PROSE_TOKEN.search(text, position):
        if token[0] == _THOUGHT_END:
            spans, start, position = [], token.end(), token.end()
        else:
            spans.append(_bracketed(text, token.start()) or _past_stray_brace(text, token.start()))
            position = spans[-1][1]
    return start, spans


def _bracketed(text: str, start: int) -> Span | None:
    opening, depth = text[start], 0
    for token in _VALUE_TOKEN.finditer(text, start):
        depth += (token[0] == opening) - (token[0] == _PARTNER[opening])
        if depth == 0:
            return start, token.end()
    return None


def _past_stray_brace(text: str, start: int) -> Span:
    """Forgive an unclosed brace only in mid-sentence, before plain words and a value that ends the text."""
    stray = _STRAY_BRACE.match(text, start)
    span = stray and _bracketed(text, stray.end())
    if not span or not _WRAPPING.fullmatch(text, span[1]):
        raise Unterminated
    return span


def _is_aside(text: str, span: Span) -> bool:
    return not _has_own_line(text, span) and _ASIDE.fullmatch(text, *span) is not None


def _has_own_line(text: str, span: Span) -> bool:
    start, end = span
    return text[start - 1 : start] in "\n" and text[end : end + 1] in "\r\n"


def _is_remains_of_json(prose: str) -> bool:
    continues_a_list = prose.lstrip().startswith(",") and not prose.lstrip(", ")[:1].isalpha()
    return continues_a_list or prose.count('"') % 2 == 1 or _REMAINS.search(prose) is not None
