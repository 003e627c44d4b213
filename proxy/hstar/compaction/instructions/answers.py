"""What a short answer answers. "B" or "yes, do that" means nothing without it."""

import re
from collections.abc import Sequence

from hstar.compaction.plan import Span
from hstar.messages.actions import after_thinking
from hstar.messages.items import TEXT, Item, Role
from hstar.messages.prose import Paragraph, paragraphs_of
from hstar.messages.speakers import is_output
from hstar.messages.writing import QUESTION_MARKS

SHORT_ANSWER_CHARS = 200
BARE_ANSWER_CHARS = 40
"""A "yes" this short agrees to something, even if that was not put as a question."""
OPTIONS_CHARS = 6000
"""How far back the options of a choice are looked for."""
QUESTION_CHARS = 1200
BARE_QUESTION_CHARS = 80
"""A question this short, such as "Shall I go ahead?", needs what was proposed before it."""
CLOSING_PARAGRAPHS = 3

_LABEL = r"(?:[A-Ha-h]|\d{1,2})"
_CHOICE = re.compile(
    rf"^\W*+{_LABEL}(?:\W*+$|[.,):]| (?:and|or|please|is|then|but|it is|sounds|looks)\b)"
    rf"|(?i:\b(?:option|approach|choice|number|plan|with|do|take|pick|choose|use|prefer))"
    r" #?(?:[A-H]|\d{1,2})\b"
    r"|(?i:\boption [a-h]\b|\bthe (?:first|second|third|last|former|latter)\b|^\W*+(?:both|neither|all of)\b)"
    r"|第[一二三四]|方案|[用选] ?[A-H\d]"
)
_ASSENT = re.compile(
    r"\W*+(?:y|yes|yep|yeah|ok|okay|sure|no|nope|agreed?|go ahead|go for it|do (?:it|that|so)|please do"
    r"|sounds good|let['’]?s do|approved|lgtm|ja|oui|sí)\b|\W*+(?:好|是|可以|不)",
    re.I,
)
_OPTION = re.compile(
    rf"^[\W_]{{0,8}}(?:(?i:option|approach|plan|方案) ?{_LABEL}\b|{_LABEL}[.):]|[A-H] [-–—])|\([A-Ha-h1-9]\)",
    re.M,
)
_FIRST_OPTION = re.compile(
    r"^[\W_]{0,8}(?:(?i:option|approach|plan|方案) ?[Aa1]\b|[Aa1][.):]|A [-–—])|\([Aa1]\)", re.M
)
_LIST = re.compile(r"\s*+(?:[-*•]|\d{1,2}[.)]) ")
_OFFER = re.compile(
    r"\b(?:which|prefer|choose|pick)\b[^\n?]{0,200}\?|\b(?:options?|ways|approaches|alternatives?|choices)\b[^\n]{0,60}:"
    r"|^\W{0,4}B[.):]|\(b\)|哪|方案",
    re.I | re.M,
)
_ASKING = re.compile(
    rf"[{QUESTION_MARKS}](?:[\s*_)]|$)|\b(?:let me know|tell me|please confirm|if you(?:'d)? (?:like|want))",
    re.I,
)


def answered_part(items: Sequence[Item], index: int, answer: str) -> Span | None:
    """The end of the reply before this message, if the message is too short to stand without it."""
    asker = next((at for at in reversed(range(index)) if not _is_aside(items, at)), None)
    if asker is None or items[asker].role is not Role.ASSISTANT:
        return None
    answer, text = answer.strip(), items[asker].text
    start = max(after_thinking(text), len(text) - OPTIONS_CHARS)
    paragraphs = paragraphs_of(text, start, len(text))
    if not paragraphs:
        return None
    texts = [text[start:end] for start, end, _ in paragraphs]
    opening = answer[:SHORT_ANSWER_CHARS]
    chooses, assents = bool(_CHOICE.search(opening)), bool(_ASSENT.match(opening))
    closing = text[max(start, len(text) - QUESTION_CHARS) :]
    is_asked = len(answer) <= SHORT_ANSWER_CHARS and _OFFER.search(closing)
    first = _first_option(texts) if chooses or is_asked else None
    if first is None and (len(answer) <= SHORT_ANSWER_CHARS or chooses or assents):
        first = _question(
            texts, paragraphs, expected=(chooses or assents) and len(answer) <= BARE_ANSWER_CHARS
        )
    return None if first is None else Span(asker, TEXT, paragraphs[first].start, paragraphs[-1].end)


def _is_aside(items: Sequence[Item], index: int) -> bool:
    """A system message or a client's note, which may come between a question and its answer."""
    return items[index].role is Role.SYSTEM or (items[index].role is Role.USER and is_output(items, index))


def _first_option(texts: list[str]) -> int | None:
    """Where the last list of options starts, with the line that introduces it."""
    lists = [at for at, text in enumerate(texts) if _FIRST_OPTION.search(text)]
    # Under "Option B" there may be steps numbered from 1 again.
    named = [at for at in lists if not _LIST.match(texts[at]) and _OPTION.match(texts[at])]
    if not lists:
        return None
    first = (named or lists)[-1]
    return first - 1 if first and texts[first - 1].endswith((":", "：")) else first


def _question(texts: list[str], paragraphs: list[Paragraph], *, expected: bool) -> int | None:
    """Where the closing question starts, with the proposal or list that it is about."""
    last = len(texts) - 1
    closing = range(max(0, len(texts) - CLOSING_PARAGRAPHS), len(texts))
    first = next((at for at in closing if _ASKING.search(texts[at])), last if expected else None)
    if first is None:
        return None
    bare = len(texts[first]) <= BARE_QUESTION_CHARS
    while first and paragraphs[last].end - paragraphs[first - 1].start <= QUESTION_CHARS:
        listed = _LIST.match(texts[first - 1]) or _OPTION.match(texts[first - 1])
        if not (bare or listed or texts[first - 1].endswith((":", "："))):
            break
        first, bare = first - 1, False
    return first
